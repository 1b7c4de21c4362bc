#include "weft/lowering/passes/update_recipe.h"

#include <algorithm>

#include "weft/base/lists.h"
#include "weft/ir/analysis/cost.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/cut.h"
#include "weft/ir/primitives.h"

namespace weft::lowering {
namespace {

/// The formula is repeated for each layer, so a long or costly one is better computed beforehand.
constexpr int kMaxDepth = 6, kMaxCostOfStep = 8;

}  // namespace

UpdateRecipe::UpdateRecipe(const ir::Program& program, const ir::Links& links,
                           const ir::Invariants& invariants, ir::Var updates, std::int64_t count)
    : program_(program), links_(links), invariants_(invariants), count_(count) {
  follow({updates, /*is_by_update=*/true}, program.type(updates).shape[0] == count ? 0 : kMaxDepth);
}

UpdateRecipe::Operand UpdateRecipe::follow(const Ingredient& value, int depth) {
  const ir::Equation* producer = links_.producer[value.var];
  const bool is_view = producer && producer->op.family() == ir::Family::kShape;
  if (producer && value.is_by_update && depth < kMaxDepth && !invariants_.contains(value.var) &&
      (is_view || links_.uses[value.var] == 1) && producer->op.programs().empty()) {
    Step step{producer, ir::label_axes(producer->op, program_.types(producer->inputs)), {}};
    if (works_update_by_update(*producer, step.labels)) {
      const bool clamps = producer->op.is(ir::kGather) && producer->op.as<ir::Windows>().clamp;
      for (std::size_t i = 0; i < producer->inputs.size(); ++i) {
        const bool is_by_update = ir::contains(step.labels.operands[i], step.labels.results[0][0]);
        step.operands.push_back(follow({producer->inputs[i], is_by_update, clamps && i > 0},
                                       depth + (producer->op.is(ir::kReshape) ? 0 : 1)));
      }
      steps_.push_back(std::move(step));
      return {true, steps_.size() - 1};
    }
  }
  ingredients_.push_back(value);
  return {false, ingredients_.size() - 1};
}

bool UpdateRecipe::works_update_by_update(const ir::Equation& equation,
                                          const ir::OpLabels& labels) const {
  const ir::Op& op = equation.op;
  const bool is_cheap = op.family() == ir::Family::kElementwise
                            ? ir::elementwise_cost(op.primitive()) <= kMaxCostOfStep
                            : op.family() == ir::Family::kShape || op.is(ir::kGather);
  if (!is_cheap || op.is(ir::kIota)) return false;
  const std::int64_t label = labels.results[0][0];
  if (label == ir::kNoLabel || labels.labels[label].role != ir::Role::kPasses ||
      labels.labels[label].units != count_) {
    return false;
  }
  for (std::size_t i = 0; i < equation.inputs.size(); ++i) {
    const int axis = ir::position(labels.operands[i], label);
    if (axis < 0) continue;
    const bool is_gathered = op.is(ir::kGather) && i == 0;
    if (axis > 0 || is_gathered || program_.type(equation.inputs[i]).shape[0] != count_)
      return false;
  }
  return true;
}

ir::Var UpdateRecipe::add(ir::Rewriter& rewriter, const ir::Vars& ingredients,
                          std::int64_t count) const {
  ir::Vars results;
  for (const auto& [equation, labels, operands] : steps_) {
    ir::Cut cut{detail::Mask(labels.labels.size()), count, count_};
    cut.labels[labels.results[0][0]] = true;
    const ir::Vars inputs = detail::each(operands, [&](Operand operand) {
      return (operand.is_step ? results : ingredients)[operand.number];
    });
    // Only an iota would ask where the part starts.
    const ir::Var first = rewriter.constant({i64, 0});
    results.push_back(ir::add_part(rewriter, equation->op, labels, cut, inputs, first)[0]);
  }
  return results.empty() ? ingredients[0] : results.back();
}

}  // namespace weft::lowering
