#include "weft/lowering/passes/legalize_for_nccl.h"

#include <limits>

#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"

namespace weft::lowering {
namespace {

/// Turns the bits of floats into integers that are in the floats' order, and back.
template <class Bits>
ir::Var flip_negatives(ir::Rewriter& rewriter, ir::Var bits) {
  const auto constant = [&](Bits value) { return rewriter.constant(ir::Scalar::of(value)); };
  const ir::Var sign = rewriter.add(ir::kShiftRight, {bits, constant(8 * sizeof(Bits) - 1)});
  const ir::Var mask = rewriter.add(ir::kAnd, {sign, constant(std::numeric_limits<Bits>::max())});
  return rewriter.add(ir::kXor, {bits, mask});
}

/// The integer that wins against all others stands for a NaN, so NaN is mapped to it.
template <class Bits>
ir::Var extreme_as_integers(ir::Rewriter& rewriter, const ir::Op& op, ir::Var floats) {
  using Limits = std::numeric_limits<Bits>;
  const DType dtype = rewriter.type(floats).dtype;
  const ir::Var ordered =
      flip_negatives<Bits>(rewriter, rewriter.add(ir::kBitcast({dtype_of<Bits>()}), {floats}));
  const ir::Var winner =
      rewriter.constant(ir::Scalar::of(op.is(ir::kPmax) ? Limits::max() : Limits::min()));
  const ir::Var is_nan = rewriter.add(ir::kNotEqual, {floats, floats});
  const ir::Var extreme = rewriter.add(op, {rewriter.add(ir::kSelect, {is_nan, winner, ordered})});
  return rewriter.add(ir::kBitcast({dtype}), {flip_negatives<Bits>(rewriter, extreme)});
}

ir::Var reduce(ir::Rewriter& rewriter, const ir::Op& op, ir::Var operand) {
  const DType dtype = rewriter.type(operand).dtype;
  if (itemsize(dtype) == 2) {
    const ir::Var wide = rewriter.convert(operand, is_float(dtype) ? f32 : i32);
    return rewriter.convert(reduce(rewriter, op, wide), dtype);
  }
  if (!is_float(dtype) || !(op.is(ir::kPmax) || op.is(ir::kPmin))) {
    return rewriter.add(op, {operand});
  }
  return dtype == f32 ? extreme_as_integers<std::int32_t>(rewriter, op, operand)
                      : extreme_as_integers<std::int64_t>(rewriter, op, operand);
}

std::optional<ir::Vars> legalize_op(ir::Rewriter& rewriter, const ir::Op& op,
                                    const ir::Vars& inputs) {
  const bool reduces =
      op.is(ir::kPsum) || op.is(ir::kPsumScatter) || op.is(ir::kPmax) || op.is(ir::kPmin);
  if (!reduces) return std::nullopt;
  return ir::Vars{reduce(rewriter, op, inputs[0])};
}

}  // namespace

ir::Program legalize_for_nccl(const ir::Program& program) {
  return ir::replace_equations(program, legalize_op);
}

}  // namespace weft::lowering
