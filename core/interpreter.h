// The stack of interpreters that every operation passes through.
//
// Each transformation is an interpreter. It wraps its own kind of value in tracers, calls the
// user's function on them, and so gets to see each op. It answers with ops of its own, which go to
// the interpreter below. At the bottom they are computed. That is why transformations nest.
#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "weft/core/array.h"
#include "weft/ir/program.h"

namespace weft {
namespace detail {

using Arrays = std::vector<Array>;
/// A function as the transformations see it, after its trees are flattened.
using FlatFunction = std::function<Arrays(std::span<const Array>)>;

/// Hands an op to this thread's innermost interpreter. The results are not weak.
Arrays bind_all(const ir::Op& op, std::span<const Array> operands);
/// The same, for an op with one result.
Array bind_one(const ir::Op& op, std::span<const Array> operands);
inline Array bind_one(const ir::Op& op, std::initializer_list<Array> operands) {
  return bind_one(op, std::span(operands.begin(), operands.size()));
}

/// Whether no transformation is running on this thread.
bool is_eager();
bool is_tracer(const Array& array);
std::vector<ir::Type> types_of(std::span<const Array> arrays);

/// One run of one interpreter. Its tracers keep it alive, to tell when they have leaked.
struct Run;

struct Tracer : Node {
  std::shared_ptr<const Run> run;
  /// The line that made it, for errors.
  Location location;
};

/// The part of an interpreter that does not depend on its kind of value.
class InterpreterBase {
 public:
  InterpreterBase() = default;
  InterpreterBase(const InterpreterBase&) = delete;
  InterpreterBase& operator=(const InterpreterBase&) = delete;
  virtual ~InterpreterBase() = default;

  /// Whether the op comes here even when no operand is one of this interpreter's tracers.
  virtual bool intercepts(const ir::Op& /*op*/) { return false; }

  virtual Arrays process(const ir::Op& op, std::span<const Array> operands) = 0;
  virtual const Array* known_value(const Tracer& tracer) = 0;
  bool owns(const Array& array) const;

 protected:
  /// Puts the interpreter on top of the stack for a scope. Errors call it `name`.
  class Activation {
   public:
    Activation(InterpreterBase& interpreter, const char* name);
    Activation(const Activation&) = delete;
    Activation& operator=(const Activation&) = delete;
    ~Activation();

   private:
    std::shared_ptr<Run> run_;
  };

  Tracer tracer_of(ir::Type type) const;
  /// Throws if the array is absent, or is a tracer of no interpreter on this thread's stack.
  static void check_usable(const Array& array);

 private:
  std::shared_ptr<const Run> run_;
};

}  // namespace detail

/// A transformation that carries a `Value` in place of each array.
template <class Value>
class Interpreter : public detail::InterpreterBase {
 public:
  /// The value for an array that does not depend on this interpreter's inputs.
  virtual Value lift(const Array& constant) = 0;
  /// Applies an op. Operations called from here go to the interpreter below.
  virtual std::vector<Value> apply(const ir::Op& op, std::span<const Value> operands) = 0;

  /// The inverse of `lift`: the plain array, if the value needs no more tracking.
  virtual const Array* lower(const Value& /*value*/) { return nullptr; }
  /// The array that `if` and `item` should read, if the value has one.
  virtual const Array* peek(const Value& /*value*/) { return nullptr; }

  /// Calls `f` on tracers of the given types that carry `inputs`, and gives its results' values.
  std::vector<Value> run_flat(const char* name, const detail::FlatFunction& f,
                              std::vector<Value> inputs, std::vector<ir::Type> types) {
    const Activation activation(*this, name);
    return unbox(f(box(std::move(inputs), std::move(types))));
  }

 private:
  struct Box : detail::Tracer {
    Value value;
  };

  detail::Arrays process(const ir::Op& op, std::span<const Array> operands) final {
    std::vector<ir::Type> types = op.result_types(detail::types_of(operands));
    return box(apply(op, unbox(operands)), std::move(types));
  }

  const Array* known_value(const detail::Tracer& tracer) final {
    return peek(static_cast<const Box&>(tracer).value);
  }

  detail::Arrays box(std::vector<Value> values, std::vector<ir::Type> types) {
    detail::Arrays arrays;
    arrays.reserve(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (const Array* plain = lower(values[i])) {
        arrays.push_back(detail::with_weakness(*plain, false));
      } else {
        arrays.push_back(detail::Access::wrap(
            std::make_shared<Box>(Box{tracer_of(std::move(types.at(i))), std::move(values[i])})));
      }
    }
    return arrays;
  }

  std::vector<Value> unbox(std::span<const Array> arrays) {
    std::vector<Value> values;
    values.reserve(arrays.size());
    for (const Array& array : arrays) {
      if (owns(array)) {
        values.push_back(static_cast<const Box&>(*detail::Access::node(array)).value);
      } else {
        check_usable(array);
        values.push_back(lift(detail::with_weakness(array, false)));
      }
    }
    return values;
  }
};

/// Runs a program by binding each of its equations, so that any transformation applies to it.
std::vector<Array> eval(const ir::Program& program, std::span<const Array> inputs,
                        Location location = Location::current());
inline std::vector<Array> eval(const ir::Program& program, std::initializer_list<Array> inputs,
                               Location location = Location::current()) {
  return eval(program, std::span(inputs.begin(), inputs.size()), location);
}

}  // namespace weft
