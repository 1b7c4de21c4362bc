#include "weft/lowering/passes/reduce_in_blocks.h"

#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"

namespace weft::lowering {

ir::Var reduce_in_blocks(ir::Rewriter& rewriter, const ir::Op& reduction, ir::Var operand, int axis,
                         std::int64_t length, const std::function<ir::Var(ir::Var)>& reduce) {
  const Shape shape = rewriter.type(operand).shape;
  const std::int64_t blocks = shape[axis] / length, rest = shape[axis] % length;
  Shape blocked = ir::inserted(shape, axis + 1, length);
  blocked[axis] = blocks;
  const ir::Var whole_blocks =
      rewriter.reshape(rewriter.slice_axis(operand, axis, 0, blocks * length), blocked);
  const ir::Var total =
      reduce(rewriter.add(reduction.with(ir::Reduce{{axis + 1}}), {whole_blocks}));
  if (rest == 0) return total;
  const ir::Var tail = rewriter.slice_axis(operand, axis, blocks * length, rest);
  return rewriter.add(*reduction.primitive()->combiner, {total, reduce(tail)});
}

}  // namespace weft::lowering
