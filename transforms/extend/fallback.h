// The compiled half of `Interpreter`: its errors, and how it enters ops that have nested programs.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "weft/core/bind.h"
#include "weft/core/tree.h"

namespace weft::detail {

/// An interpreter's value without its C++ type, or a constant, whose one leaf is itself.
struct Unpacked {
  Arrays leaves;
  /// A value that differs at most in its leaves. Null for a constant.
  std::shared_ptr<const void> like = {};
  Structure structure = {};

  bool is_constant() const { return !like; }
};

Unpacked as_constant(const Array& array);

template <class Value>
Unpacked unpack(const Value& value) {
  return {tree_leaves(value), std::make_shared<const Value>(value), structure_of(value)};
}

template <class Value>
Value pack(const Unpacked& unpacked) {
  return tree_unflatten(*static_cast<const Value*>(unpacked.like.get()), unpacked.leaves);
}

/// Remembers which of the results of `fallback` are lifted constants. A loop's counter then stays a
/// plain array, and the interpreter needs no rules for it.
class LiftedValues {
 public:
  void add(Unpacked value, Array constant);
  /// The constant that a value with these very leaves was lifted from, or null.
  const Array* find(const Unpacked& value) const;
  bool empty() const { return entries_.empty(); }

 private:
  std::vector<std::pair<Unpacked, Array>> entries_;
};

/// The operands of the op that an interpreter is applying. `current` points to this for a scope.
template <class Value>
struct ApplyScope {
  ~ApplyScope() { current = outer; }

  ApplyScope*& current;
  std::span<const Array> arrays;
  std::span<const Value> values;
  LiftedValues lifted = {};
  ApplyScope* outer = std::exchange(current, this);
};

/// A tree that has been given to `carry`.
struct CarriedTree {
  std::function<Unpacked()> read;
  std::function<void(const Unpacked&)> write;
};

/// An interpreter's functions, on unpacked values.
struct Hooks {
  InterpreterBase* interpreter;
  const std::vector<CarriedTree>* state;
  /// A tracer for a value, unless `lower` makes that a plain array, and back.
  std::function<Array(const Unpacked&)> wrap;
  std::function<Unpacked(const Array& tracer)> carried;
  std::function<ir::Type(const Unpacked&)> type_of;
  std::function<Unpacked(const Array&)> lift;
  /// Gives an absent array if there is nothing to read.
  std::function<Array(const Unpacked&)> peek;
  std::function<Unpacked(const Unpacked&, const Unpacked&)> join;
};

std::vector<Unpacked> apply_fallback(const Hooks& hooks, const ir::Op& op,
                                     const std::vector<Unpacked>& operands);
/// Whether `apply` has not asked for the op, which only holds something that it has to see.
bool is_only_for_fallback(InterpreterBase& interpreter, const ir::Op& op,
                          std::span<const Array> operands);

// A handle is marked if it is weak, or f32 only by default. A value's first leaf has the marks of
// the array that it stands for, when it goes into a run and when it comes out.

bool has_marks(std::span<const Array> leaves);
Array wrap_with_marks(const Hooks& hooks, Unpacked value);
Unpacked with_marks_of(const Array& array, Unpacked value);

ir::Type first_type(const InterpreterBase& interpreter, std::span<const Array> leaves);
[[noreturn]] void throw_wrong_count(const InterpreterBase& interpreter, const ir::Op& op,
                                    std::size_t given, std::span<const ir::Type> expected);
[[noreturn]] void throw_wrong_type(const InterpreterBase& interpreter, const ir::Op& op,
                                   const ir::Type& given, const ir::Type& expected);

}  // namespace weft::detail
