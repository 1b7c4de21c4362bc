#include "weft/lowering/passes/widen_bf16_products.h"

#include "weft/ir/passes/rewriter.h"

namespace weft::lowering {
namespace {

std::optional<ir::Vars> widen(ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs) {
  const bool is_product = op.family() == ir::Family::kDot || op.family() == ir::Family::kWindow;
  if (!is_product || rewriter.type(inputs[0]).dtype != bf16) return std::nullopt;
  const ir::Vars widened = {rewriter.convert(inputs[0], f32), rewriter.convert(inputs[1], f32)};
  return ir::Vars{rewriter.convert(rewriter.add(op, widened), bf16)};
}

}  // namespace

ir::Program widen_bf16_products(const ir::Program& program) {
  return ir::replace_equations(program, widen);
}

}  // namespace weft::lowering
