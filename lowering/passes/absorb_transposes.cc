#include "weft/lowering/passes/absorb_transposes.h"

#include "weft/ir/analysis/links.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/passes/lower_dots.h"

namespace weft::lowering {

ir::Program absorb_transposes(const ir::Program& program) {
  const std::vector<int> uses = ir::Links(program).uses;
  const auto absorb = [&](ir::Rewriter& rewriter, const ir::Op& op,
                          const ir::Vars& inputs) -> std::optional<ir::Vars> {
    if (!op.programs().empty())
      return rewriter.add_all(ir::map_programs(op, absorb_transposes), inputs);
    if (!op.is(ir::kTranspose) || uses[rewriter.old_equation().inputs[0]] > 1) return std::nullopt;
    const ir::Equation* producer = rewriter.producer(inputs[0]);
    if (!producer || !producer->op.is(ir::kDot)) return std::nullopt;
    const ir::Vars factors = producer->inputs;
    const ir::Type lhs = rewriter.type(factors[0]);
    ir::Dot dot = producer->op.as<ir::Dot>();
    if (!is_large_matmul({dot, lhs.shape, rewriter.type(factors[1]).shape}, lhs.dtype))
      return std::nullopt;
    dot.result = ir::pick(dot.result, op.as<ir::Transpose>().permutation);
    return rewriter.add_all(ir::kDot(dot), factors);
  };
  return ir::replace_own_equations(program, absorb);
}

}  // namespace weft::lowering
