// `Interpreter`: the base of every transformation, built in or your own. See docs/extending.md.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/transforms/extend/fallback.h"
#include "weft/transforms/staging/function.h"

namespace weft {

/// A transformation that carries a `Value`, which is any tree, in place of each array. Override
/// `lift` and `apply`, and call `run`. One object serves one thread at a time.
template <class Value>
class Interpreter : public detail::InterpreterBase {
 public:
  /// Errors name the class, or else `name`, which must be a string literal.
  Interpreter() : Interpreter(nullptr) {}
  explicit Interpreter(const char* name) : Interpreter(name, detail::InterpreterKind::kGeneral) {}
  /// Internal.
  Interpreter(const char* name, detail::InterpreterKind kind) : InterpreterBase(name, kind) {}

  // What a transformation must say.

  /// The value for an array that does not depend on this interpreter's inputs.
  virtual Value lift(const Array& constant) = 0;
  /// A value for each result of an op that has a value among its operands. Operations called from
  /// here go to the transformations outside this one. End with `return fallback(op, operands)`.
  virtual std::vector<Value> apply(const ir::Op& op, std::span<const Value> operands) = 0;

  // What it may say.

  /// The type of the array that a value stands for. By default, that of its first leaf.
  virtual ir::Type type_of(const Value& value) {
    return detail::first_type(*this, tree_leaves(value));
  }
  /// The inverse of `lift`: the plain array, if the value needs no more tracking.
  virtual const Array* lower(const Value& /*value*/) { return nullptr; }
  /// The array that `if`, `item`, `debug_print` and the predicates of control flow read. By default
  /// there is none, unless the value is an array itself.
  virtual const Array* peek([[maybe_unused]] const Value& value) {
    if constexpr (std::is_same_v<Value, Array>) return &value;
    return nullptr;
  }
  /// Whether `apply` gets this op wherever it is applied: to constants alone, in a nested program,
  /// or under a transformation that would expand it.
  bool intercepts(const ir::Op& /*op*/) override { return false; }
  /// `value`, in the least structure that also holds `other`. It is called where trips or branches
  /// give values that differ in more than their elements. The leaves of `other` are zeros.
  virtual Value join(const Value& value, const Value& /*other*/) { return value; }

  /// Makes `fallback` thread a tree that `apply` assigns to through loops and branches. The tree
  /// must outlive the runs, as a member does.
  template <class Tree>
  void carry(Tree& tree) {
    carried_.push_back({[&tree] { return detail::unpack(tree); },
                        [&tree](const detail::Unpacked& x) { tree = detail::pack<Tree>(x); }});
  }

  // Running it.

  /// Calls `f` with a tracer for each argument that is a `Value`, and the others as they are. Gives
  /// a `Value` for an array, a pair or tuple for one of those, and for any other tree a vector with
  /// a `Value` for each leaf. If `Value` is `Array`, all leaves are traced and trees stay trees.
  template <class F = detail::UnaryOperation, class... Args>
  auto run(F f, const Args&... args) {
    const detail::Activation activation(*this);
    return result_of(
        detail::call_user(f, std::tuple<decltype(argument_of(args))...>{argument_of(args)...}));
  }

  /// Interprets a program, such as one of `op.programs()`. It may be called from `apply`.
  std::vector<Value> run_program(const ir::Program& program, std::span<const Value> inputs) {
    return run_flat([&](std::span<const Array> arrays) { return eval(program, arrays); },
                    {inputs.begin(), inputs.end()});
  }

  /// `run` for a function from a list of arrays to a list of arrays.
  std::vector<Value> run_flat(const std::function<std::vector<Array>(std::span<const Array>)>& f,
                              std::vector<Value> inputs) {
    const detail::Activation activation(*this);
    std::vector<Array> tracers;
    tracers.reserve(inputs.size());
    for (Value& input : inputs) tracers.push_back(wrap(std::move(input)));
    return unwrap_all(f(tracers));
  }

  /// During `run`: an array that carries the value. It puts values into trees of any type. It is
  /// weak if the value's first leaf is.
  Array wrap(Value value) {
    if (!is_general() || !detail::has_marks(tree_leaves(value)))
      return wrap_plainly(std::move(value));
    return detail::wrap_with_marks(fallback_hooks(), detail::unpack(value));
  }
  /// During `run`: the value that an array carries, or else the array lifted.
  Value unwrap(const Array& array) {
    Value value = value_of(array);
    if (!is_general() || !(array.is_weak() || detail::has_marks(tree_leaves(value)))) return value;
    return detail::pack<Value>(detail::with_marks_of(array, detail::unpack(value)));
  }

  /// For an op that `apply` has no rule for. A call, loop, branch or `pmap` runs as one of its kind
  /// on the values' leaves, with this interpreter applied to its programs, which may happen more
  /// than once. Any other op throws an `Error` that names it and the user's line.
  std::vector<Value> fallback(const ir::Op& op, std::span<const Value> operands);

 private:
  std::vector<Array> process(const ir::Op& op, std::span<const Array> operands) final;
  const Array* known_value(const Array& tracer) final {
    return peek(detail::carried_by<Value>(tracer));
  }
  bool carries_state() const final { return !carried_.empty(); }
  bool is_general() const { return interpreter_kind() == detail::InterpreterKind::kGeneral; }

  Value value_of(const Array& array) {
    if (owns(array)) return detail::carried_by<Value>(array);
    check_usable(array);
    return lift(detail::with_weakness(array, false));
  }

  Array wrap_plainly(Value value) {
    ir::Type type = type_of(value);
    return wrap_as(std::move(value), std::move(type));
  }

  Array wrap_as(Value value, ir::Type type) {
    if (const Array* plain = lower(value)) return detail::with_weakness(*plain, false);
    return make_tracer(std::move(value), std::move(type));
  }

  std::vector<Value> unwrap_all(std::span<const Array> arrays) {
    std::vector<Value> values;
    values.reserve(arrays.size());
    for (const Array& array : arrays) values.push_back(unwrap(array));
    return values;
  }

  template <class T>
  decltype(auto) argument_of(const T& argument) {
    if constexpr (std::is_same_v<Value, Array>) {
      return detail::map_leaves(argument, [&](const Array& leaf) { return wrap(leaf); });
    } else if constexpr (std::is_same_v<T, Value>) {
      return wrap(argument);
    } else {
      return argument;
    }
  }

  template <class T>
  auto result_of(const T& result) {
    if constexpr (std::is_same_v<Value, Array>) {
      return detail::map_leaves(result, [&](const Array& leaf) { return unwrap(leaf); });
    } else if constexpr (std::is_same_v<T, Array>) {
      return unwrap(result);
    } else if constexpr (detail::kIsA<T, std::pair>) {
      return std::make_pair(result_of(result.first), result_of(result.second));
    } else if constexpr (detail::kIsA<T, std::tuple>) {
      return std::apply(
          [this](const auto&... parts) { return std::make_tuple(this->result_of(parts)...); },
          result);
    } else {
      return unwrap_all(tree_leaves(result));
    }
  }

  detail::Hooks fallback_hooks();

  detail::ApplyScope<Value>* current_ = nullptr;
  std::vector<detail::CarriedTree> carried_;
};

template <class Value>
std::vector<Array> Interpreter<Value>::process(const ir::Op& op, std::span<const Array> operands) {
  std::vector<ir::Type> types = detail::result_types_of(op, operands);
  std::vector<Value> values;
  values.reserve(operands.size());
  for (const Array& operand : operands) values.push_back(value_of(operand));
  detail::ApplyScope<Value> scope{current_, operands, values};
  const bool skips_apply = is_general() && detail::is_only_for_fallback(*this, op, operands);
  std::vector<Value> results = skips_apply ? fallback(op, values) : apply(op, values);
  if (results.size() != types.size()) detail::throw_wrong_count(*this, op, results.size(), types);

  std::vector<Array> arrays;
  arrays.reserve(results.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (const ir::Type type = type_of(results[i]); type != types[i]) {
      detail::throw_wrong_type(*this, op, type, types[i]);
    }
    const Array* constant =
        scope.lifted.empty() ? nullptr : scope.lifted.find(detail::unpack(results[i]));
    arrays.push_back(constant ? *constant : wrap_as(std::move(results[i]), std::move(types[i])));
  }
  return arrays;
}

template <class Value>
std::vector<Value> Interpreter<Value>::fallback(const ir::Op& op, std::span<const Value> operands) {
  const bool are_as_given = current_ && current_->values.data() == operands.data() &&
                            current_->values.size() == operands.size();
  if (!are_as_given) {
    std::vector<ir::Type> types;
    for (const Value& operand : operands) types.push_back(type_of(operand));
    op.result_types(types);  // It throws unless they fit.
  }
  std::vector<detail::Unpacked> inputs;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const bool is_constant = are_as_given && !owns(current_->arrays[i]);
    inputs.push_back(is_constant ? detail::as_constant(current_->arrays[i])
                                 : detail::unpack(operands[i]));
  }
  std::vector<Value> results;
  for (const auto& output : detail::apply_fallback(fallback_hooks(), op, inputs)) {
    results.push_back(output.is_constant() ? lift(output.leaves[0]) : detail::pack<Value>(output));
    if (current_ && output.is_constant()) {
      current_->lifted.add(detail::unpack(results.back()), output.leaves[0]);
    }
  }
  return results;
}

template <class Value>
detail::Hooks Interpreter<Value>::fallback_hooks() {
  using detail::Unpacked, detail::pack, detail::unpack;
  return {
      .interpreter = this,
      .state = &carried_,
      .wrap = [this](const Unpacked& x) { return wrap_plainly(pack<Value>(x)); },
      .carried = [](const Array& tracer) { return unpack(detail::carried_by<Value>(tracer)); },
      .type_of = [this](const Unpacked& x) { return type_of(pack<Value>(x)); },
      .lift = [this](const Array& constant) { return unpack(lift(constant)); },
      .peek =
          [this](const Unpacked& x) {
            const Value value = pack<Value>(x);
            const Array* array = peek(value);
            return array ? *array : Array();
          },
      .join = [this](const Unpacked& x,
                     const Unpacked& y) { return unpack(join(pack<Value>(x), pack<Value>(y))); },
  };
}

}  // namespace weft
