// Partial evaluation: what depends only on known values is computed now, and the rest is recorded.
// Applied to forward mode with unknown tangents, it leaves the linear part of a function.

#include <algorithm>
#include <utility>

#include "weft/transforms/interpreter.h"
#include "weft/transforms/rules/tables.h"

namespace weft::detail {
namespace {

class PartialInterpreter final : public Interpreter<Partial> {
 public:
  explicit PartialInterpreter(Recorder& recorder)
      : Interpreter("linearization"), recorder_(recorder) {}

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

}  // namespace

Array add_unknown_beside(const Array& tracer, const ir::Type& type) {
  return static_cast<PartialInterpreter&>(interpreter_of(tracer)).add_unknown(type);
}

Traced pruned(Traced traced) {
  const ir::Program& program = traced.program;
  Mask live(program.var_count());
  for (const ir::Var output : program.outputs()) live[output] = true;
  std::vector<const ir::Equation*> kept;
  kept.reserve(program.equations().size());
  for (auto it = program.equations().rbegin(); it != program.equations().rend(); ++it) {
    const auto is_live = [&](ir::Var var) -> bool { return live[var]; };
    if (std::ranges::none_of(it->outputs, is_live) && !it->op.has_effects()) continue;
    kept.push_back(&*it);
    for (const ir::Var input : it->inputs) live[input] = true;
  }
  if (kept.size() == program.equations().size()) return traced;

  ir::ProgramBuilder builder;
  std::vector<ir::Var> new_var(program.var_count());
  const auto renamed = [&](std::span<const ir::Var> vars) {
    std::vector<ir::Var> result;
    for (const ir::Var var : vars) result.push_back(new_var[var]);
    return result;
  };
  Arrays residuals;
  for (std::size_t i = 0; i < program.inputs().size(); ++i) {
    const ir::Var input = program.inputs()[i];
    if (i < traced.captured.size()) {
      if (!live[input]) continue;
      residuals.push_back(std::move(traced.captured[i]));
    }
    new_var[input] = builder.add_input(program.type(input));
  }
  for (auto it = kept.rbegin(); it != kept.rend(); ++it) {
    const ir::Equation& equation = **it;
    const auto outputs = builder.add(equation.op, renamed(equation.inputs), equation.location);
    for (std::size_t i = 0; i < outputs.size(); ++i) new_var[equation.outputs[i]] = outputs[i];
  }
  return {std::move(builder).build(renamed(program.outputs())), std::move(residuals)};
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
  return {std::move(known), pruned(std::move(recorder).finish(std::move(unknown)))};
}

}  // namespace weft::detail
