#include "weft/lowering/passes/cheaper_slopes.h"

#include <algorithm>
#include <optional>
#include <set>

#include "weft/ir/analysis/links.h"
#include "weft/ir/passes/passes.h"
#include "weft/lowering/passes/formulas.h"

namespace weft::lowering {
namespace {

using ir::Equation, ir::Var, ir::Vars;

class SlopeRewriter {
 public:
  explicit SlopeRewriter(const ir::Program& program)
      : program_(program), producers_(ir::Links(program).producer) {
    for (const Equation& equation : program.equations()) {
      if (divides_again(equation) || divides(equation, 1)) inverted_.insert(equation.inputs[1]);
    }
  }

  std::optional<Vars> operator()(ir::Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
    const Equation& equation = rewriter.old_equation();
    if (!op.programs().empty())
      return rewriter.add_all(ir::map_programs(op, cheaper_slopes), inputs);
    if (divides_again(equation) || (divides(equation, 0.5) && is_root(equation.inputs[1]) &&
                                    inverted_.contains(equation.inputs[1]))) {
      has_changed = true;
      const Symbol divisor{&rewriter, inputs[1]};
      return Vars{(Symbol{&rewriter, inputs[0]} * (divisor.constant(1) / divisor)).var};
    }
    const Equation* terms =
        op.is(ir::kReduceSum) && is_wide_float(equation) ? rewriter.producer(inputs[0]) : nullptr;
    if (!terms || !terms->op.is(ir::kAdd) || terms->inputs[0] != terms->inputs[1])
      return std::nullopt;
    has_changed = true;
    const Symbol half = Symbol{&rewriter, terms->inputs[0]}.apply(op);
    return Vars{(half + half).var};
  }

  bool has_changed = false;

 private:
  bool is_wide_float(const Equation& equation) const {
    const DType dtype = program_.type(equation.outputs[0]).dtype;
    return dtype == f32 || dtype == f64;
  }

  bool is_root(Var var) const { return producers_[var] && producers_[var]->op.is(ir::kSqrt); }

  bool divides(const Equation& equation, double number) const {
    if (!equation.op.is(ir::kDiv) || !is_wide_float(equation)) return false;
    const Equation* top = producers_[equation.inputs[0]];
    return top && top->op.is(ir::kConstant) &&
           top->op.as<ir::Constant>().value.as<double>() == number;
  }

  bool divides_again(const Equation& equation) const {
    if (!equation.op.is(ir::kDiv) || !is_wide_float(equation)) return false;
    const Equation* first = producers_[equation.inputs[0]];
    return first && first->op.is(ir::kDiv) && first->inputs[1] == equation.inputs[1] &&
           (divides(*first, 1) || is_root(equation.inputs[1]));
  }

  const ir::Program& program_;
  std::vector<const Equation*> producers_;
  /// The variables whose reciprocals the new program has.
  std::set<Var> inverted_;
};

}  // namespace

ir::Program cheaper_slopes(const ir::Program& program) {
  SlopeRewriter slopes(program);
  const ir::Program result = ir::replace_own_equations(program, std::ref(slopes));
  return slopes.has_changed ? ir::simplify(result) : result;
}

}  // namespace weft::lowering
