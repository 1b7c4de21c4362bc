// One team of threads folds one row, and a team is at most a block. So a few long rows would leave
// most of a GPU idle, unless they are cut into parts and a later kernel folds the parts' results.
#include <algorithm>
#include <bit>
#include <numeric>

#include "weft/ir/dims.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/passes/passes.h"
#include "weft/lowering/passes/reduce_in_blocks.h"
#include "weft/lowering/target.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {

using ir::Rewriter, ir::Vars;

namespace {

/// An array seen as [outer, length, inner], to be folded along its middle axis.
struct Rows {
  Rows(const Shape& shape, int first_axis, int last_axis)
      : outer(ir::product(ir::subrange(shape, 0, first_axis))),
        length(ir::product(ir::subrange(shape, first_axis, last_axis + 1))),
        inner(ir::product(ir::subrange(shape, last_axis + 1, shape.size()))) {}

  /// What a team should fold. Columns share a block, so their teams are smaller.
  std::int64_t ideal_part() const {
    const auto columns = static_cast<unsigned>(std::min<std::int64_t>(inner, kWarpSize));
    return kBlockThreads / std::bit_ceil(columns) * kTermsPerThread;
  }

  /// A length near the ideal that leaves nothing over, if there is one. Parts stay aligned.
  std::int64_t part() const {
    const std::int64_t ideal = ideal_part(), step = inner == 1 ? kWarpSize : 1;
    for (std::int64_t candidate = ideal; candidate > ideal / 2; candidate -= step) {
      if (length % candidate == 0) return candidate;
    }
    return ideal;
  }

  bool are_few(std::int64_t count) const {
    return count < (inner == 1 ? kEnoughTeams : kEnoughThreads);
  }

  /// A second launch costs about as much as a few parts.
  std::int64_t longest_unsplit() const { return inner == 1 ? kMaxTeamRow : 4 * ideal_part(); }

  std::int64_t outer, length, inner;
};

ir::Var add_reduction(Rewriter& rewriter, const ir::Op& op, ir::Var operand);

/// Like `reduce_in_blocks`, for columns whose rows straddle sectors. Each `group` of rows counts as
/// one row, which does not, and the second kernel folds the group's rows along with the parts.
ir::Var reduce_in_groups(Rewriter& rewriter, const ir::Op& middle, ir::Var operand,
                         const Rows& rows, std::int64_t group) {
  const Rows grouped({rows.outer, rows.length / group, rows.inner * group}, 1, 1);
  const std::int64_t count = ir::ceil_div(grouped.length, grouped.ideal_part());
  const std::int64_t part = grouped.length / count, covered = count * part * group;
  const ir::Var parts = rewriter.reshape(rewriter.slice_axis(operand, 1, 0, covered),
                                         {rows.outer, count, part, grouped.inner});
  const ir::Var totals = rewriter.reshape(rewriter.add(middle.with(ir::Reduce{{2}}), {parts}),
                                          {rows.outer, count * group, rows.inner});
  const ir::Var total = add_reduction(rewriter, middle, totals);
  if (covered == rows.length) return total;
  const ir::Var tail = rewriter.slice_axis(operand, 1, covered, rows.length - covered);
  return rewriter.add(*middle.primitive()->combiner,
                      {total, add_reduction(rewriter, middle, tail)});
}

ir::Var add_reduction(Rewriter& rewriter, const ir::Op& op, ir::Var operand) {
  const auto [dtype, shape] = rewriter.type(operand);
  const Dims& axes = op.as<ir::Reduce>().axes;
  if (axes.empty()) return operand;
  // The last axes that are neighbours count as one.
  int first = axes.size() - 1;
  while (first > 0 && axes[first - 1] == axes[first] - 1) --first;
  const Rows rows(shape, static_cast<int>(axes[first]), static_cast<int>(axes.back()));
  const Shape result = ir::drop(shape, axes);
  if (ir::product(ir::pick(shape, axes)) <= rows.longest_unsplit() ||
      !rows.are_few(ir::product(result)) || is_large_with_one_result(shape, axes)) {
    return rewriter.add(op, {operand});
  }

  if (first > 0) {
    const ir::Op last_axes = op.with(ir::Reduce{ir::subrange(axes, first, axes.size())});
    return add_reduction(rewriter, op.with(ir::Reduce{ir::subrange(axes, 0, first)}),
                         add_reduction(rewriter, last_axes, operand));
  }
  const ir::Op middle = op.with(ir::Reduce{{1}});
  const ir::Var flat = rewriter.reshape(operand, {rows.outer, rows.length, rows.inner});
  const std::int64_t sector = sector_elements(dtype), group = sector / std::gcd(rows.inner, sector);
  const ir::Var total =
      rows.inner > 1 && group > 1
          ? reduce_in_groups(rewriter, middle, flat, rows, group)
          : reduce_in_blocks(rewriter, middle, flat, 1, rows.part(),
                             [&](ir::Var rest) { return add_reduction(rewriter, middle, rest); });
  return rewriter.reshape(total, result);
}

/// The reduction that gives the last element of a cumulative op, or null for any other op.
const ir::PrimitiveWith<ir::Reduce>* total_of(const ir::Op& op) {
  if (op.is(ir::kCumSum)) return &ir::kReduceSum;
  if (op.is(ir::kCumProd)) return &ir::kReduceProd;
  if (op.is(ir::kCumMax)) return &ir::kReduceMax;
  return op.is(ir::kCumMin) ? &ir::kReduceMin : nullptr;
}

/// Finds each part's total, accumulates those, and then starts each part from what came before it.
ir::Var add_cumulative(Rewriter& rewriter, const ir::Op& op, ir::Var operand) {
  const auto [dtype, shape] = rewriter.type(operand);
  const auto [axis, reverse] = op.as<ir::Cumulative>();
  const Rows rows(shape, static_cast<int>(axis), static_cast<int>(axis));
  if (rows.length <= rows.ideal_part() || !rows.are_few(rows.outer * rows.inner)) {
    return rewriter.add(op, {operand});
  }
  const ir::Primitive& combiner = *op.primitive()->combiner;
  const auto pad = [&, identity = rewriter.constant(ir::identity_of(combiner, dtype))](
                       ir::Var x, std::int64_t low, std::int64_t high) {
    if (low + high == 0) return x;
    return rewriter.add(ir::kPad({{0, low, 0}, {0, high, 0}, {0, 0, 0}}), {x, identity});
  };
  const std::int64_t part = rows.part(), count = ir::ceil_div(rows.length, part);
  const ir::Var flat = rewriter.reshape(operand, {rows.outer, rows.length, rows.inner});
  const ir::Var parts = rewriter.reshape(pad(flat, 0, count * part - rows.length),
                                         {rows.outer, count, part, rows.inner});

  const ir::Var totals = add_cumulative(rewriter, op.with(ir::Cumulative{1, reverse}),
                                        rewriter.add((*total_of(op))({{2}}), {parts}));
  const int shift = reverse ? 1 : 0;
  const ir::Var before =
      rewriter.reshape(pad(rewriter.slice_axis(totals, 1, shift, count - 1), 1 - shift, shift),
                       {rows.outer, count, 1, rows.inner});
  const ir::Var is_first =
      rewriter.add(ir::kEqual, {rewriter.add(ir::kIota({i64, {part, 1}, 0}), {}),
                                rewriter.constant(ir::Scalar::of(shift * (part - 1)))});
  const ir::Var started =
      rewriter.add(ir::kSelect, {is_first, rewriter.add(combiner, {before, parts}), parts});

  const ir::Var padded =
      rewriter.reshape(rewriter.add(op.with(ir::Cumulative{2, reverse}), {started}),
                       {rows.outer, count * part, rows.inner});
  return rewriter.reshape(rewriter.slice_axis(padded, 1, 0, rows.length), shape);
}

std::optional<Vars> split_op(Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
  if (op.family() != ir::Family::kReduce) return std::nullopt;
  return Vars{(total_of(op) ? add_cumulative : add_reduction)(rewriter, op, inputs[0])};
}

}  // namespace

ir::Program split_long_rows(const ir::Program& program) {
  return ir::replace_equations(program, split_op);
}

}  // namespace weft::lowering
