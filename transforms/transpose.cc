// Transposition: a linear program is run backwards, from its outputs' cotangents to its inputs'.

#include <algorithm>
#include <utility>

#include "weft/ir/fail.h"
#include "weft/ir/primitives.h"
#include "weft/transforms/rules.h"
#include "weft/transforms/rules/support.h"
#include "weft/transforms/rules/user.h"

namespace weft::detail {
namespace {

bool any_flagged(const Mask& flags, std::span<const ir::Var> vars) {
  return std::ranges::any_of(vars, [&](ir::Var var) -> bool { return flags[var]; });
}

/// The variables that an output with a cotangent depends on.
Mask needed_variables(const ir::Program& program, std::span<const Array> cotangents) {
  Mask needed(program.var_count());
  for (std::size_t i = 0; i < cotangents.size(); ++i) {
    if (!is_absent(cotangents[i])) needed[program.outputs()[i]] = true;
  }
  for (auto it = program.equations().rbegin(); it != program.equations().rend(); ++it) {
    if (!any_flagged(needed, it->outputs)) continue;
    for (const ir::Var input : it->inputs) needed[input] = true;
  }
  return needed;
}

Arrays transpose_op(const ir::Op& op, std::span<const Array> cotangents,
                    std::span<const LinearOperand> operands) {
  if (is_user_defined(op)) return transpose_user(op, cotangents, operands);
  const TransposeRule* rule = rules().transpose.find(op.primitive());
  if (!rule) fail_not_linear(op);
  return (*rule)(op, cotangents, operands);
}

class Transposer {
 public:
  explicit Transposer(const ir::Program& program)
      : program_(program), values_(program.var_count()), cotangents_(program.var_count()) {}

  Arrays run(std::span<const Array> inputs, std::span<const Array> cotangents) && {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      values_[program_.inputs()[i]] = with_weakness(inputs[i], false);
    }
    const Mask needed = needed_variables(program_, cotangents);
    for (const ir::Equation& equation : program_.equations()) {
      if (any_flagged(needed, equation.outputs)) compute_unless_linear(equation);
    }
    accumulate(program_.outputs(), cotangents);
    for (auto it = program_.equations().rbegin(); it != program_.equations().rend(); ++it) {
      pull_back(*it);
    }
    return take_cotangents(program_.inputs());
  }

 private:
  bool is_linear(ir::Var var) const { return is_absent(values_[var]); }

  void compute_unless_linear(const ir::Equation& equation) {
    if (std::ranges::any_of(equation.inputs, [&](ir::Var var) { return is_linear(var); })) return;
    if (equation.op.is(ir::kConstant)) {
      values_[equation.outputs[0]] = literal(equation.op.as<ir::Constant>().value);
      return;
    }
    Arrays operands;
    for (const ir::Var input : equation.inputs) operands.push_back(values_[input]);
    const SiteScope site(site_of(equation));
    Arrays results = bind_all(equation.op, operands);
    for (std::size_t i = 0; i < results.size(); ++i) {
      values_[equation.outputs[i]] = std::move(results[i]);
    }
  }

  void pull_back(const ir::Equation& equation) {
    const Arrays cotangents = take_cotangents(equation.outputs);
    if (std::ranges::all_of(cotangents, is_absent)) return;
    const SiteScope site(site_of(equation));
    std::vector<LinearOperand> operands;
    operands.reserve(equation.inputs.size());
    for (const ir::Var var : equation.inputs)
      operands.push_back({values_[var], program_.type(var)});
    accumulate(equation.inputs, transpose_op(equation.op, cotangents, operands));
  }

  /// A variable that is used several times gets the sum of its uses' cotangents.
  void accumulate(std::span<const ir::Var> vars, std::span<const Array> cotangents) {
    invariant(cotangents.size() == vars.size(), "there is a cotangent for each variable");
    for (std::size_t i = 0; i < vars.size(); ++i) {
      const ir::Var var = vars[i];
      if (is_absent(cotangents[i]) || !is_linear(var)) continue;
      invariant(cotangents[i].type() == program_.type(var), "a cotangent has its variable's type");
      cotangents_[var] = add_tangents(cotangents_[var], with_weakness(cotangents[i], false));
    }
  }

  /// Moving them out frees each cotangent as soon as it has been used.
  Arrays take_cotangents(std::span<const ir::Var> vars) {
    Arrays taken;
    taken.reserve(vars.size());
    for (const ir::Var var : vars) taken.push_back(std::exchange(cotangents_[var], Array()));
    return taken;
  }

  const ir::Program& program_;
  /// Both are indexed by variable. The linear variables are those that have no value.
  Arrays values_, cotangents_;
};

}  // namespace

Arrays transpose_flat(const ir::Program& program, std::span<const Array> inputs,
                      std::span<const Array> cotangents) {
  return Transposer(program).run(inputs, cotangents);
}

}  // namespace weft::detail
