// The stack of interpreters that every operation passes through.
//
// Each transformation is an interpreter. It wraps its own kind of value in tracers, calls the
// user's function on them, and so gets to see each op. It answers with ops of its own, which go to
// the interpreter below. At the bottom they are computed. That is why transformations nest.
// transforms/interpreter.h has the public class that they derive from.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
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
std::vector<ir::Type> result_types_of(const ir::Op& op, std::span<const Array> operands);

/// One run of one interpreter. Its tracers keep it alive, to tell when they have leaked.
struct Run;

struct Tracer : Node {
  std::shared_ptr<const Run> run;
  /// The line that made it, for errors.
  Location location;
};

template <class Value>
struct TracerWith : Tracer {
  Value value;
};

/// What a tracer carries. `Value` must be its interpreter's kind.
template <class Value>
const Value& carried_by(const Array& tracer) {
  return static_cast<const TracerWith<Value>&>(*Access::node(tracer)).value;
}

enum class InterpreterKind : std::uint8_t {
  /// It records ops, and changes none.
  kTrace,
  /// Such as `vmap`, which has a rule for each op with nested programs.
  kBuiltIn,
  /// One that relies on `fallback`, as users' do.
  kGeneral,
};

/// What the stack knows of an interpreter. Users derive from it, so it declares no nested types,
/// which would hide theirs.
class InterpreterBase {
 public:
  /// Errors call it `name`, which is never freed. If that is null, they name its class.
  InterpreterBase(const char* name, InterpreterKind kind) : name_(name), kind_(kind) {}
  InterpreterBase(const InterpreterBase&) = delete;
  InterpreterBase& operator=(const InterpreterBase&) = delete;
  virtual ~InterpreterBase() = default;

  /// Whether the op comes here even when no operand is one of this interpreter's tracers.
  virtual bool intercepts(const ir::Op& op) = 0;
  virtual Arrays process(const ir::Op& op, std::span<const Array> operands) = 0;
  /// The array that `if` and `item` read in place of one of this interpreter's tracers, or null.
  virtual const Array* known_value(const Array& tracer) = 0;

  /// Whether it has been told to `carry` anything.
  virtual bool carries_state() const { return false; }

  bool owns(const Array& array) const;
  std::string name_in_errors() const;
  InterpreterKind interpreter_kind() const { return kind_; }
  /// It expires when the outermost `run` of a general interpreter ends.
  std::weak_ptr<const void> lifetime_of_run() const { return lifetime_; }

 protected:
  /// A tracer of the current run that carries `value`.
  template <class Value>
  Array make_tracer(Value value, ir::Type type) const {
    return Access::wrap(std::make_shared<TracerWith<Value>>(
        TracerWith<Value>{tracer_of(std::move(type)), std::move(value)}));
  }

  /// Throws if the array is absent, or is a tracer of no interpreter on this thread's stack.
  static void check_usable(const Array& array);

 private:
  friend class Activation;
  Tracer tracer_of(ir::Type type) const;

  const char* name_;
  InterpreterKind kind_;
  std::shared_ptr<const Run> run_;
  std::shared_ptr<const void> lifetime_;
};

/// Puts an interpreter on top of the stack for a scope. It may do so again from its `process`.
class Activation {
 public:
  explicit Activation(InterpreterBase& interpreter);
  Activation(const Activation&) = delete;
  Activation& operator=(const Activation&) = delete;
  ~Activation();

 private:
  std::shared_ptr<Run> run_;
  std::shared_ptr<const Run> outer_;
};

/// The general interpreters on this thread's stack, from the innermost outwards.
std::vector<InterpreterBase*> general_interpreters();

/// The interpreter that a tracer belongs to. Throws if the tracer has leaked.
InterpreterBase& interpreter_of(const Array& tracer);

}  // namespace detail

/// Runs a program by binding each of its equations, so that any transformation applies to it.
std::vector<Array> eval(const ir::Program& program, std::span<const Array> inputs,
                        Location location = Location::current());
inline std::vector<Array> eval(const ir::Program& program, std::initializer_list<Array> inputs,
                               Location location = Location::current()) {
  return eval(program, std::span(inputs.begin(), inputs.size()), location);
}

}  // namespace weft
