#include "weft/lowering/passes/split_long_rows.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "weft/ir/dims.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/passes/reduce_in_blocks.h"
#include "weft/lowering/target.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

/// An array seen as [outer, length, inner], of which the middle axis is reduced. With an `inner` of
/// 1 that adds along rows, and otherwise down columns.
struct ThreeAxes {
  ThreeAxes(const Shape& shape, int first_reduced, int last_reduced)
      : outer(ir::product(ir::subrange(shape, 0, first_reduced))),
        length(ir::product(ir::subrange(shape, first_reduced, last_reduced + 1))),
        inner(ir::product(ir::subrange(shape, last_reduced + 1, shape.size()))) {}

  Shape shape() const { return {outer, length, inner}; }
  bool is_along_rows() const { return inner == 1; }

  /// The length that gives each thread of a block `kTermsPerThread` terms. One row has the block to
  /// itself, so that is 4,096. Up to 32 columns share a block, and then it is 128.
  std::int64_t ideal_segment() const {
    const auto columns = static_cast<unsigned>(std::min<std::int64_t>(inner, kWarpSize));
    return kBlockThreads / std::bit_ceil(columns) * kTermsPerThread;
  }

  /// A length a little below the ideal that divides the whole, if there is one. Segments of a row
  /// are whole warps long, so that each starts at an aligned address.
  std::int64_t segment() const {
    const std::int64_t ideal = ideal_segment(), step = is_along_rows() ? kWarpSize : 1;
    for (std::int64_t candidate = ideal; candidate > ideal / 2; candidate -= step) {
      if (length % candidate == 0) return candidate;
    }
    return ideal;
  }

  /// Whether this many results are work enough for a whole GPU.
  bool fills_the_gpu(std::int64_t results) const {
    return results >= (is_along_rows() ? kEnoughTeams : kEnoughThreads);
  }

  /// The second kernel's launch takes about as long as a few segments.
  std::int64_t longest_unsplit() const {
    return is_along_rows() ? kMaxTeamRow : 4 * ideal_segment();
  }

  std::int64_t outer, length, inner;
};

// Reductions.

ir::Var add_reduction(ir::Rewriter& rewriter, const ir::Op& op, ir::Var operand);

/// Memory is read in sectors of 32 bytes, and the rows of f32[n,3] straddle those. So `merged` rows
/// count as one, here [n/8,24]. The first kernel sums segments of these 24 columns, and the second
/// sees its result as [segments * 8, 3] and sums that. `middle` is the reduction along axis 1.
ir::Var reduce_with_merged_rows(ir::Rewriter& rewriter, const ir::Op& middle, ir::Var operand,
                                const ThreeAxes& array, std::int64_t merged) {
  const ThreeAxes wide({array.outer, array.length / merged, array.inner * merged}, 1, 1);
  const std::int64_t count = ir::ceil_div(wide.length, wide.ideal_segment());
  const std::int64_t segment = wide.length / count, covered = count * segment * merged;
  const ir::Var segments = rewriter.reshape(rewriter.slice_axis(operand, 1, 0, covered),
                                            {array.outer, count, segment, wide.inner});
  const ir::Var totals = rewriter.reshape(rewriter.add(middle.with(ir::Reduce{{2}}), {segments}),
                                          {array.outer, count * merged, array.inner});
  const ir::Var total = add_reduction(rewriter, middle, totals);
  if (covered == array.length) return total;
  const ir::Var left_over = rewriter.slice_axis(operand, 1, covered, array.length - covered);
  return rewriter.add(*middle.primitive()->combiner,
                      {total, add_reduction(rewriter, middle, left_over)});
}

/// Gives [outer, inner].
ir::Var reduce_in_segments(ir::Rewriter& rewriter, const ir::Op& op, ir::Var operand,
                           const ThreeAxes& array) {
  const ir::Op middle = op.with(ir::Reduce{{1}});
  const ir::Var flat = rewriter.reshape(operand, array.shape());
  const std::int64_t sector = sector_elements(rewriter.type(operand).dtype);
  const std::int64_t rows_to_whole_sectors = sector / std::gcd(array.inner, sector);
  if (array.inner > 1 && rows_to_whole_sectors > 1) {
    return reduce_with_merged_rows(rewriter, middle, flat, array, rows_to_whole_sectors);
  }
  return reduce_in_blocks(rewriter, middle, flat, 1, array.segment(),
                          [&](ir::Var rest) { return add_reduction(rewriter, middle, rest); });
}

/// Where the last run of consecutive axes starts in the list: 1 for {0, 2, 3}.
int start_of_last_run(const Dims& axes) {
  int start = axes.size() - 1;
  while (start > 0 && axes[start - 1] == axes[start] - 1) --start;
  return start;
}

ir::Var add_reduction(ir::Rewriter& rewriter, const ir::Op& op, ir::Var operand) {
  const Shape shape = rewriter.type(operand).shape;
  const Dims& axes = op.as<ir::Reduce>().axes;
  if (axes.empty()) return operand;
  const int last_run = start_of_last_run(axes);
  const ThreeAxes array(shape, static_cast<int>(axes[last_run]), static_cast<int>(axes.back()));
  const Shape result = ir::drop(shape, axes);
  const bool is_short = ir::product(ir::pick(shape, axes)) <= array.longest_unsplit();
  // Fusion shares a reduction to one number among the blocks by itself.
  if (is_short || array.fills_the_gpu(ir::product(result)) ||
      is_large_with_one_result(shape, axes)) {
    return rewriter.add(op, {operand});
  }
  if (last_run == 0)
    return rewriter.reshape(reduce_in_segments(rewriter, op, operand, array), result);

  // The axes {0, 2, 3} are reduced as {2, 3} and then {0}.
  const ir::Op later_axes = op.with(ir::Reduce{ir::subrange(axes, last_run, axes.size())});
  const ir::Op earlier_axes = op.with(ir::Reduce{ir::subrange(axes, 0, last_run)});
  return add_reduction(rewriter, earlier_axes, add_reduction(rewriter, later_axes, operand));
}

// Cumulative operations.

/// The reduction that gives the last element of a cumulative op, or null for any other op.
const ir::PrimitiveWith<ir::Reduce>* total_of(const ir::Op& op) {
  if (op.is(ir::kCumSum)) return &ir::kReduceSum;
  if (op.is(ir::kCumProd)) return &ir::kReduceProd;
  if (op.is(ir::kCumMax)) return &ir::kReduceMax;
  return op.is(ir::kCumMin) ? &ir::kReduceMin : nullptr;
}

/// Pads the middle one of three axes with what the cumulative op ignores, such as 0 for a sum.
ir::Var pad_with_identity(ir::Rewriter& rewriter, const ir::Op& op, ir::Var array, std::int64_t low,
                          std::int64_t high) {
  if (low + high == 0) return array;
  const ir::Scalar identity =
      ir::identity_of(*op.primitive()->combiner, rewriter.type(array).dtype);
  return rewriter.add(ir::kPad({{0, low, 0}, {0, high, 0}, {0, 0, 0}}),
                      {array, rewriter.constant(identity)});
}

ir::Var add_cumulative(ir::Rewriter& rewriter, const ir::Op& op, ir::Var operand);

/// Lets each segment of [outer, count, segment, inner] start from the total of those before it, so
/// that they can be accumulated apart. For a `cumsum`:
///
///   segments   1 2 | 3 4 |  5 6
///   before     0   | 3   | 10
///   result     1 2 | 6 4 | 15 6
ir::Var with_earlier_totals(ir::Rewriter& rewriter, const ir::Op& op, ir::Var segments) {
  const Shape shape = rewriter.type(segments).shape;
  const std::int64_t count = shape[1], segment = shape[2];
  const bool reverse = op.as<ir::Cumulative>().reverse;
  const ir::Var totals = rewriter.add((*total_of(op))({{2}}), {segments});
  const ir::Var so_far = add_cumulative(rewriter, op.with(ir::Cumulative{1, reverse}), totals);
  const ir::Var kept = rewriter.slice_axis(so_far, 1, reverse ? 1 : 0, count - 1);
  const ir::Var shifted = pad_with_identity(rewriter, op, kept, reverse ? 0 : 1, reverse ? 1 : 0);
  const ir::Var before = rewriter.reshape(shifted, {shape[0], count, 1, shape[3]});

  const ir::Var position = rewriter.add(ir::kIota({i64, {segment, 1}, 0}), {});
  const ir::Var first = rewriter.constant(ir::Scalar::of(reverse ? segment - 1 : 0));
  const ir::Var is_first = rewriter.add(ir::kEqual, {position, first});
  const ir::Var combined = rewriter.add(*op.primitive()->combiner, {before, segments});
  return rewriter.add(ir::kSelect, {is_first, combined, segments});
}

ir::Var add_cumulative(ir::Rewriter& rewriter, const ir::Op& op, ir::Var operand) {
  const Shape shape = rewriter.type(operand).shape;
  const auto [axis, reverse] = op.as<ir::Cumulative>();
  const ThreeAxes array(shape, static_cast<int>(axis), static_cast<int>(axis));
  if (array.length <= array.ideal_segment() || array.fills_the_gpu(array.outer * array.inner)) {
    return rewriter.add(op, {operand});
  }
  const std::int64_t segment = array.segment(), count = ir::ceil_div(array.length, segment);
  const ir::Var padded = pad_with_identity(rewriter, op, rewriter.reshape(operand, array.shape()),
                                           0, count * segment - array.length);
  const ir::Var segments = rewriter.reshape(padded, {array.outer, count, segment, array.inner});
  const ir::Var accumulated = rewriter.add(op.with(ir::Cumulative{2, reverse}),
                                           {with_earlier_totals(rewriter, op, segments)});
  const ir::Var rows = rewriter.reshape(accumulated, rewriter.type(padded).shape);
  return rewriter.reshape(rewriter.slice_axis(rows, 1, 0, array.length), shape);
}

std::optional<ir::Vars> split_op(ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs) {
  if (op.family() != ir::Family::kReduce) return std::nullopt;
  return ir::Vars{(total_of(op) ? add_cumulative : add_reduction)(rewriter, op, inputs[0])};
}

}  // namespace

ir::Program split_long_rows(const ir::Program& program) {
  return ir::replace_equations(program, split_op);
}

}  // namespace weft::lowering
