// Partial evaluation: what depends only on known values is computed now, and the rest is recorded.
// Applied to forward mode with unknown tangents, it leaves the linear part of a function.

#include <algorithm>
#include <utility>

#include "weft/ir/passes/live_part.h"
#include "weft/transforms/interpreter.h"
#include "weft/transforms/rules/tables.h"

namespace weft::detail {
namespace {

class PartialInterpreter final : public Interpreter<Partial> {
 public:
  explicit PartialInterpreter(Recorder& recorder)
      : Interpreter("linearization", InterpreterKind::kBuiltIn), recorder_(recorder) {}

  ir::Var var_of(const Partial& value) {
    return is_absent(value.known) ? value.var : recorder_.capture(value.known);
  }

  Array add_unknown(const ir::Type& type) { return wrap({{}, recorder_.add_input(type)}); }

 private:
  Partial lift(const Array& constant) override { return {constant}; }

  ir::Type type_of(const Partial& value) override {
    return is_absent(value.known) ? recorder_.type(value.var) : value.known.type();
  }

  const Array* lower(const Partial& value) override {
    return is_absent(value.known) ? nullptr : &value.known;
  }

  std::vector<Partial> apply(const ir::Op& op, std::span<const Partial> operands) override {
    if (const PartialRule* rule = rules().partial.find(op.primitive())) {
      return (*rule)(op, operands, recorder_);
    }
    std::vector<ir::Var> vars;
    vars.reserve(operands.size());
    for (const Partial& operand : operands) vars.push_back(var_of(operand));
    std::vector<Partial> results;
    for (const ir::Var var : recorder_.record(op, std::move(vars)))
      results.emplace_back(Array(), var);
    return results;
  }

  Recorder& recorder_;
};

/// Drops dead equations, and the captures that only they read. Eager differentiation does this on
/// each call, so it does not look into nested programs.
Traced without_dead_code(Traced traced) {
  const ir::LivePart live(traced.program, ir::LivePart::Nested::kKeepWhole);
  if (live.is_whole()) return traced;
  Mask inputs = live.used_inputs();
  Arrays captured;
  for (std::size_t i = 0; i < traced.captured.size(); ++i) {
    if (inputs[i]) captured.push_back(std::move(traced.captured[i]));
  }
  std::fill(inputs.begin() + std::ssize(traced.captured), inputs.end(), true);
  return {live.build(inputs), std::move(captured)};
}

}  // namespace

Array add_unknown_beside(const Array& tracer, const ir::Type& type) {
  return static_cast<PartialInterpreter&>(interpreter_of(tracer)).add_unknown(type);
}

PartialResult partial_flat(const FlatFunction& f, std::span<const Array> inputs,
                           std::span<const ir::Type> types, const Mask& force_unknown) {
  Recorder recorder;
  std::vector<Partial> values;
  values.reserve(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    values.push_back({inputs[i], is_absent(inputs[i]) ? recorder.add_input(types[i]) : -1});
  }
  PartialInterpreter interpreter(recorder);
  std::vector<Partial> results = interpreter.run_flat(f, std::move(values));

  Arrays known(results.size());
  std::vector<ir::Var> unknown;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (is_absent(results[i].known) || (i < force_unknown.size() && force_unknown[i])) {
      unknown.push_back(interpreter.var_of(results[i]));
    } else {
      known[i] = std::move(results[i].known);
    }
  }
  // A loop would store needless residuals at every step.
  return {std::move(known), without_dead_code(std::move(recorder).finish(std::move(unknown)))};
}

}  // namespace weft::detail
