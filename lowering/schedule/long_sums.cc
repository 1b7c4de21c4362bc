#include "weft/lowering/schedule/long_sums.h"

#include "weft/ir/dims.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

/// How often the body of a loop runs if the loop is vectorised, tails included.
std::int64_t vector_trips(const Kernel& kernel, const CpuStrategy& strategy, LoopId loop) {
  const std::vector<std::int64_t> points = cut_points(kernel, loop);
  std::int64_t trips = 0;
  for (std::size_t i = 0; i + 1 < points.size(); ++i) {
    for (std::int64_t left = points[i + 1] - points[i]; left > 0;) {
      const int lanes = strategy.vector_length(left);
      trips += left / lanes;
      left %= lanes;
    }
  }
  return trips;
}

}  // namespace

bool must_settle(const Kernel& kernel, const CpuStrategy& strategy, const Root& root) {
  if (!root.combiner) return false;
  std::int64_t terms = 1;
  for (const LoopId loop : kernel.nest) {
    if ((kernel.loops_in(root.offset) & set_of(loop)) != 0) continue;
    terms *=
        loop == strategy.vector_loop ? vector_trips(kernel, strategy, loop) : kernel.extents[loop];
  }
  const std::int64_t in_chunk =
      ir::ceil_div(terms, strategy.units) * ir::ceil_div(strategy.units, kernel.chunks);
  return would_drift(*root.combiner, kernel.nodes[root.value].dtype, in_chunk);
}

std::optional<Settling> settling_of(const Kernel& kernel, const CpuStrategy& strategy,
                                    const Node& reduction, LoopId shared_loop) {
  std::int64_t inner_terms = 1;
  for (auto loop = reduction.loops.rbegin(); loop != reduction.loops.rend(); ++loop) {
    const std::int64_t trips =
        *loop == shared_loop ? vector_trips(kernel, strategy, *loop) : kernel.extents[*loop];
    if (would_drift(reduction.op.value().primitive(), reduction.dtype, inner_terms * trips)) {
      return Settling{*loop, kMaxPlainTerms / inner_terms};
    }
    inner_terms *= trips;
  }
  return std::nullopt;
}

RunningRow::RunningRow(const Kernel& kernel, const CpuStrategy& strategy, const Root& root) {
  const LoopSet inside = loops_inside_ordered(kernel);
  if (const LoopId loop = strategy.vector_loop; loop != kNoLoop && (inside & set_of(loop)) == 0) {
    width = strategy.vector_length(kernel.extents[loop]);
  }
  for (const Affine::Summand& summand : root.offset.summands) {
    const LoopSet loops = kernel.nodes[summand.node].depends;
    if ((loops & kernel.ordered) != 0) continue;
    ((loops & inside) != 0 ? inner_offset : outer_offset).summands.push_back(summand);
  }
}

}  // namespace weft::lowering
