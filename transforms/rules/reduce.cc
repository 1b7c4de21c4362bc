// Rules for reductions and running totals.

#include <utility>

#include "weft/ir/dims.h"
#include "weft/transforms/associative_scan.h"
#include "weft/transforms/rules/families.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

/// A reduction of an array of `shape`, in a shape that broadcasts against that array.
Array against_operand(const Array& reduced, const Shape& shape, const Dims& axes) {
  const bool are_leading = axes == Dims::range(0, axes.size());
  return are_leading ? reduced : strict::reshape(reduced, with_unit_axes(shape, axes));
}

Array sum_over(const Array& x, const Dims& axes) { return strict::reduce(ir::kReduceSum, x, axes); }

// Forward mode.

/// The elements that tie for the extreme share its derivative evenly.
std::vector<Dual> jvp_extreme(const ir::Op& op, std::span<const Dual> operands) {
  const auto& [x, dx] = operands[0];
  const Dims& axes = op.as<ir::Reduce>().axes;
  const Array y = bind_one(op, {x});
  const Array is_extreme =
      strict::convert(x == against_operand(y, x.shape(), axes), accumulator_dtype(x.dtype()));
  const Array share = sum_over(in_accumulator(dx) * is_extreme, axes) / sum_over(is_extreme, axes);
  return {{y, strict::convert(share, x.dtype())}};
}

/// For each element, the product of the others along an axis. Dividing would fail at zeros.
Array product_of_others(const Array& x, int axis) {
  const std::int64_t extent = x.shape()[axis];
  if (extent == 0) return x;
  const Array extended = pad_axis(x, scalar_of(1, x.dtype()), axis, 1, 1);
  const Array before = strict::slice_axis(extended, axis, 0, extent);
  const Array after = strict::slice_axis(extended, axis, 2, extent);
  return bind_one(ir::kCumProd({axis}), {before}) * bind_one(ir::kCumProd({axis, true}), {after});
}

std::vector<Dual> jvp_product(const ir::Op& op, std::span<const Dual> operands) {
  auto [x, dx] = operands[0];
  const Dims& axes = op.as<ir::Reduce>().axes;
  const Array y = bind_one(op, {x});
  for (int i = axes.size() - 1; i >= 0; --i) {
    dx = sum_over(dx * product_of_others(x, static_cast<int>(axes[i])), {axes[i]});
    if (i > 0) x = strict::reduce(ir::kReduceProd, x, {axes[i]});
  }
  return {{y, dx}};
}

/// Differentiates the elementwise form, which is exact at zeros and to any order.
std::vector<Dual> jvp_running_total(const ir::Op& op, std::span<const Dual> operands) {
  const auto combine = [&](std::span<const Array> pair) {
    return bind_all(*op.primitive()->combiner, pair);
  };
  const auto by_pairs = [&](std::span<const Array> x) {
    const auto& [axis, reverse] = op.as<ir::Cumulative>();
    return associative_scan_flat(combine, {x[0]}, {.reverse = reverse, .axis = axis});
  };
  const Array y = bind_one(op, {operands[0].primal});
  return {{y, jvp_flat(by_pairs, {operands[0]}).front().tangent}};
}

// Transposition.

Arrays transpose_sum(const ir::Op& op, std::span<const Array> cotangents,
                     std::span<const LinearOperand> x) {
  const Shape& shape = x[0].type.shape;
  return {
      strict::broadcast(against_operand(cotangents[0], shape, op.as<ir::Reduce>().axes), shape)};
}

Arrays transpose_running_sum(const ir::Op& op, std::span<const Array> cotangents,
                             std::span<const LinearOperand> /*x*/) {
  const auto& [axis, reverse] = op.as<ir::Cumulative>();
  return {bind_one(ir::kCumSum({axis, !reverse}), cotangents)};
}

// Batching.

std::vector<Batched> batch_reduction(const ir::Op& op, std::span<const Batched> x,
                                     const BatchAxis& /*axis*/) {
  const ir::Reduce reduce{ir::behind_new_axis(op.as<ir::Reduce>().axes)};
  return one_mapped(bind_one(op.with(reduce), {x[0].value}));
}

std::vector<Batched> batch_running_total(const ir::Op& op, std::span<const Batched> x,
                                         const BatchAxis& /*axis*/) {
  const auto& [axis, reverse] = op.as<ir::Cumulative>();
  return one_mapped(bind_one(op.with(ir::Cumulative{axis + 1, reverse}), {x[0].value}));
}

}  // namespace

void add_reduce_rules(Rules& rules) {
  rules.jvp.add({
      {ir::kReduceSum, jvp_linear},
      {ir::kReduceProd, jvp_product},
      {ir::kReduceMax, jvp_extreme},
      {ir::kReduceMin, jvp_extreme},
      {ir::kCumSum, jvp_linear},
      {ir::kCumProd, jvp_running_total},
      {ir::kCumMax, jvp_running_total},
      {ir::kCumMin, jvp_running_total},
  });
  rules.transpose.add({{ir::kReduceSum, transpose_sum}, {ir::kCumSum, transpose_running_sum}});
  for (const auto* reduction :
       {&ir::kReduceSum, &ir::kReduceProd, &ir::kReduceMax, &ir::kReduceMin}) {
    rules.batch.add(*reduction, batch_reduction);
  }
  for (const auto* total : {&ir::kCumSum, &ir::kCumProd, &ir::kCumMax, &ir::kCumMin}) {
    rules.batch.add(*total, batch_running_total);
  }
}

}  // namespace weft::detail
