#include "weft/lowering/passes/passes.h"
#include "weft/lowering/passes/rewrite.h"

namespace weft::lowering {

ir::Program inline_calls(const ir::Program& program) {
  return rewrite_nesting_ops(
      program, [](Rewriter& rewriter, const ir::Op& op, const Vars& inputs) -> std::optional<Vars> {
        if (op.family() != ir::Family::kCall) return std::nullopt;
        return rewriter.call(op.programs().front(), inputs);
      });
}

}  // namespace weft::lowering
