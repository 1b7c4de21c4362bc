#include "weft/ir/passes/passes.h"
#include "weft/ir/passes/rewriter.h"

namespace weft::ir {

Program inline_calls(const Program& program) {
  return replace_nesting_equations(
      program, [](Rewriter& rewriter, const Op& op, const Vars& inputs) -> std::optional<Vars> {
        if (op.family() != Family::kCall) return std::nullopt;
        return rewriter.call(op.programs().front(), inputs);
      });
}

}  // namespace weft::ir
