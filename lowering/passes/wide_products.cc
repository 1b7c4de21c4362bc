#include "weft/lowering/passes/wide_products.h"

#include <span>
#include <utility>
#include <vector>

#include "weft/ir/define.h"

namespace weft::lowering {
namespace {

std::vector<ir::Type> wide_dot_type(const ir::Op& op, std::span<const ir::Type> operands) {
  return {{f32, ir::kDot(op.as<ir::Dot>()).result_types(operands)[0].shape}};
}

}  // namespace

const ir::PrimitiveWith<ir::Dot> kWideDot("wide_dot", {.family = ir::Family::kDot,
                                                       .type = wide_dot_type,
                                                       .evaluate = nullptr,
                                                       .is_placeholder = true});

std::optional<ir::Vars> halves_behind(const ir::Rewriter& rewriter, const ir::Vars& factors) {
  ir::Vars halves;
  for (const ir::Var factor : factors) {
    const ir::Equation* producer = rewriter.producer(factor);
    if (!producer || !widens_half(rewriter, *producer)) return std::nullopt;
    halves.push_back(producer->inputs[0]);
  }
  if (rewriter.type(halves[0]).dtype != rewriter.type(halves[1]).dtype) return std::nullopt;
  return halves;
}

ir::Var add_widened(ir::Rewriter& rewriter, const ir::Op& op, ir::Vars operands) {
  for (ir::Var& operand : operands) {
    if (is_half(rewriter.type(operand).dtype)) operand = rewriter.convert(operand, f32);
  }
  return rewriter.add(op, std::move(operands));
}

ir::Program without_wide_dots(const ir::Program& program) {
  return ir::replace_equations(
      program,
      [](ir::Rewriter& rewriter, const ir::Op& op,
         const ir::Vars& inputs) -> std::optional<ir::Vars> {
        if (!op.is(kWideDot)) return std::nullopt;
        return ir::Vars{add_widened(rewriter, ir::kDot(op.as<ir::Dot>()), inputs)};
      });
}

}  // namespace weft::lowering
