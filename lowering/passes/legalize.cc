#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/passes/passes.h"
#include "weft/lowering/passes/rewrite.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

std::optional<Vars> legalize_op(Rewriter& rewriter, const ir::Op& op, const Vars& inputs);

ir::Var add_legal(Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
  const std::optional<Vars> replaced = legalize_op(rewriter, op, inputs);
  return replaced ? replaced->front() : rewriter.add(op, inputs);
}

bool accumulates_in_half(const Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
  using enum ir::Family;
  if (op.family() != kReduce && op.family() != kWindow) return false;
  const DType dtype = rewriter.type(inputs[0]).dtype;
  return dtype == f16 || dtype == bf16;
}

ir::Var accumulate_in_f32(Rewriter& rewriter, const ir::Op& op, Vars inputs) {
  const DType dtype = rewriter.type(inputs[0]).dtype;
  for (ir::Var& input : inputs) input = rewriter.convert(input, f32);
  return rewriter.convert(add_legal(rewriter, op, inputs), dtype);
}

ir::Var write_piece_by_piece(Rewriter& rewriter, int axis, const Vars& pieces) {
  ir::Type type = rewriter.type(pieces[0]);
  type.shape[axis] = 0;
  for (const ir::Var piece : pieces) type.shape[axis] += rewriter.type(piece).shape[axis];
  ir::Var whole = rewriter.filled(type, {});
  std::int64_t start = 0;
  for (const ir::Var piece : pieces) {
    whole = rewriter.write_block(whole, piece, axis, rewriter.constant(ir::Scalar::of(start)));
    start += rewriter.type(piece).shape[axis];
  }
  return whole;
}

ir::Var slice_axis(Rewriter& rewriter, ir::Var var, int axis, std::int64_t start,
                   std::int64_t count) {
  const Shape shape = rewriter.type(var).shape;
  if (count == shape[axis]) return var;
  ir::Slice slice{Dims::filled(shape.size(), 0), Dims::filled(shape.size(), 1), shape};
  slice.start[axis] = start;
  slice.shape[axis] = count;
  return rewriter.add(ir::kSlice(slice), {var});
}

/// Sums blocks along `axis`, then the blocks' sums, then what is left over.
ir::Var sum_in_blocks(Rewriter& rewriter, ir::Var operand, const Dims& axes, int axis) {
  const Shape shape = rewriter.type(operand).shape;
  const std::int64_t blocks = shape[axis] / kSumBlock, rest = shape[axis] % kSumBlock;
  Shape blocked = ir::inserted(shape, axis + 1, kSumBlock);
  blocked[axis] = blocks;
  const ir::Var whole_blocks =
      rewriter.reshape(slice_axis(rewriter, operand, axis, 0, blocks * kSumBlock), blocked);
  const ir::Var block_sums = rewriter.add(ir::kReduceSum({{axis + 1}}), {whole_blocks});
  const ir::Var sum = add_legal(rewriter, ir::kReduceSum({axes}), {block_sums});
  if (rest == 0) return sum;
  const ir::Var tail = slice_axis(rewriter, operand, axis, blocks * kSumBlock, rest);
  return rewriter.add(ir::kAdd, {sum, add_legal(rewriter, ir::kReduceSum({axes}), {tail})});
}

std::optional<Vars> legalize_sum(Rewriter& rewriter, const Dims& axes, ir::Var operand) {
  const ir::Type type = rewriter.type(operand);
  if (!is_float(type.dtype) || is_accumulated(type.shape, axes)) return std::nullopt;
  for (const std::int64_t axis : axes) {
    if (type.shape[axis] > kMaxFlatSum) {
      return Vars{sum_in_blocks(rewriter, operand, axes, static_cast<int>(axis))};
    }
  }
  return std::nullopt;
}

std::optional<Vars> legalize_op(Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
  if (op.is(ir::kBarrier)) return inputs;
  if (accumulates_in_half(rewriter, op, inputs)) {
    return Vars{accumulate_in_f32(rewriter, op, inputs)};
  }
  if (op.is(ir::kConcatenate) && std::ssize(inputs) > kMaxFusedConcatenation) {
    const auto axis = static_cast<int>(op.as<ir::Concatenate>().axis);
    return Vars{write_piece_by_piece(rewriter, axis, inputs)};
  }
  if (op.is(ir::kReduceSum)) return legalize_sum(rewriter, op.as<ir::Reduce>().axes, inputs[0]);
  return std::nullopt;
}

}  // namespace

bool is_accumulated(const Shape& operand, const Dims& axes) {
  if (axes.empty()) return false;
  const std::int64_t rows = ir::product(ir::pick(operand, axes));
  const std::int64_t leading =
      ir::product(ir::subrange(operand, 0, static_cast<int>(axes.back()) + 1));
  return rows == leading && rows >= kMinAccumulatedRows &&
         ir::product(operand) > kMaxInlineReduction;
}

ir::Program legalize(const ir::Program& program) { return rewrite(program, legalize_op); }

}  // namespace weft::lowering
