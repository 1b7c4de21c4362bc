#include "weft/lowering/passes/legalize.h"

#include <algorithm>

#include "weft/ir/dims.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/passes/collisions.h"
#include "weft/lowering/passes/reduce_in_blocks.h"
#include "weft/lowering/passes/widen_scatters.h"
#include "weft/lowering/products.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

/// Each rounding in a product carries through to its end, so no order of the factors would help.
bool is_long_product(const ir::Op& op, const ir::Type& operand) {
  if (operand.dtype != f32) return false;
  if (op.is(ir::kCumProd)) return operand.shape[op.as<ir::Cumulative>().axis] > kMaxPlainTerms;
  return op.is(ir::kReduceProd) &&
         ir::product(ir::pick(operand.shape, op.as<ir::Reduce>().axes)) > kMaxPlainTerms;
}

/// Whether threads can share out the results of a sum, and so need no blocks of its long `axis`.
/// Without those, the passes over a row stay in one kernel.
bool has_enough_results(const ir::Rewriter& rewriter, ir::Var terms, const Dims& axes,
                        std::int64_t axis) {
  const Shape shape = rewriter.type(terms).shape;
  if (axis == axes[0] &&
      ir::product(ir::subrange(shape, 0, static_cast<int>(axis))) >= kMinUnblockedRows)
    return true;
  const ir::Equation* mul = rewriter.producer(terms);
  if (!mul || !mul->op.is(ir::kMul)) return false;
  const std::optional<ProductSizes> sizes = as_matrix_product(
      rewriter.type(mul->inputs[0]).shape, rewriter.type(mul->inputs[1]).shape, axes);
  return sizes && sizes->m > 1 && suits_tiles(*sizes);
}

/// A GPU's long sums are left to `split_long_rows`.
ir::Var add_legal(ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs,
                  const Target& target) {
  if (is_long_product(op, rewriter.type(inputs[0]))) {
    return rewriter.convert(rewriter.add(op, {rewriter.convert(inputs[0], f64)}), f32);
  }
  if (!op.is(ir::kReduceSum) || target.is_gpu()) return rewriter.add(op, inputs);
  const ir::Type type = rewriter.type(inputs[0]);
  const Dims& axes = op.as<ir::Reduce>().axes;
  const auto* axis =
      std::ranges::find_if(axes, [&](std::int64_t each) { return type.shape[each] > kMaxFlatSum; });
  if (axis == axes.end() || !is_float(type.dtype) || target.accumulates(type.shape, axes) ||
      has_enough_results(rewriter, inputs[0], axes, *axis)) {
    return rewriter.add(op, inputs);
  }
  return reduce_in_blocks(rewriter, op, inputs[0], static_cast<int>(*axis), kSumBlock,
                          [&](ir::Var rest) { return add_legal(rewriter, op, {rest}, target); });
}

bool accumulates_in_half(const ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs) {
  using enum ir::Family;
  if (op.family() != kReduce && op.family() != kWindow) return false;
  const DType dtype = rewriter.type(inputs[0]).dtype;
  return dtype == f16 || dtype == bf16;
}

ir::Var accumulate_in_f32(ir::Rewriter& rewriter, const ir::Op& op, ir::Vars inputs,
                          const Target& target) {
  const DType dtype = rewriter.type(inputs[0]).dtype;
  for (ir::Var& input : inputs) input = rewriter.convert(input, f32);
  return rewriter.convert(add_legal(rewriter, op, inputs, target), dtype);
}

bool scatters_into_halves(const ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs) {
  if (!is_accumulating_scatter(op)) return false;
  const DType dtype = rewriter.type(inputs[0]).dtype;
  return (dtype == f16 || dtype == bf16) &&
         most_collisions(rewriter, op.as<ir::Windows>(), inputs) > 1;
}

ir::Var write_piece_by_piece(ir::Rewriter& rewriter, int axis, const ir::Vars& pieces) {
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

/// A kernel that makes a check reads one bool, and the values of the first element that fails.
ir::Vars scalars_of_check(ir::Rewriter& rewriter, const ir::Vars& inputs) {
  const ir::Type type = rewriter.type(inputs[0]);
  ir::Vars scalars{rewriter.add(ir::kReduceMin({Dims::range(0, type.rank())}), {inputs[0]})};
  if (inputs.size() == 1) return scalars;
  const Shape flat{type.size()};
  const ir::Var positions =
      rewriter.add(ir::kSelect, {rewriter.reshape(inputs[0], flat),
                                 rewriter.constant(ir::Scalar::of(flat[0] - 1)),
                                 rewriter.add(ir::kIota({i64, flat, 0}), {})});
  const ir::Var first = rewriter.add(ir::kReduceMin({{0}}), {positions});
  for (std::size_t i = 1; i < inputs.size(); ++i) {
    scalars.push_back(rewriter.read_row(rewriter.reshape(inputs[i], flat), first));
  }
  return scalars;
}

std::optional<ir::Vars> legalize_op(ir::Rewriter& rewriter, const ir::Op& op,
                                    const ir::Vars& inputs, const Target& target) {
  if (op.is(ir::kBarrier)) return inputs;
  if (op.is(ir::kCheck) && target.is_gpu() && rewriter.type(inputs[0]).rank() > 0) {
    if (rewriter.type(inputs[0]).size() == 0) return ir::Vars();
    return rewriter.add_all(op, scalars_of_check(rewriter, inputs));
  }
  if (accumulates_in_half(rewriter, op, inputs)) {
    return ir::Vars{accumulate_in_f32(rewriter, op, inputs, target)};
  }
  if (op.is(ir::kConcatenate) && std::ssize(inputs) > kMaxFusedConcatenation) {
    const auto axis = static_cast<int>(op.as<ir::Concatenate>().axis);
    return ir::Vars{write_piece_by_piece(rewriter, axis, inputs)};
  }
  if (op.family() == ir::Family::kReduce) {
    return ir::Vars{add_legal(rewriter, op, inputs, target)};
  }
  if (scatters_into_halves(rewriter, op, inputs)) {
    // A GPU has no atomic operation on halves, so it would convert the whole array in any case.
    return ir::Vars{!target.is_gpu() ? scatter_wider(rewriter, op, inputs, f32)
                                     : scatter_into_wider_copy(rewriter, op, inputs, f32)};
  }
  return std::nullopt;
}

}  // namespace

ir::Program legalize(const ir::Program& program, const Target& target) {
  return ir::replace_equations(
      program, [&](ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs) {
        return legalize_op(rewriter, op, inputs, target);
      });
}

}  // namespace weft::lowering
