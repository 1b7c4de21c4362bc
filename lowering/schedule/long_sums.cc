#include "weft/lowering/schedule/long_sums.h"

#include "weft/ir/dims.h"
#include "weft/lowering/kernel/queries.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

/// How often the body of a loop runs if the loop is vectorised, tails included.
std::int64_t vector_trips(const Kernel& kernel, const Schedule& schedule, LoopId loop,
                          std::int64_t width) {
  const std::vector<std::int64_t> points = cut_points(kernel, loop, schedule.register_lanes);
  std::int64_t trips = 0;
  for (std::size_t i = 0; i + 1 < points.size(); ++i) {
    for (std::int64_t left = points[i + 1] - points[i]; left > 0;) {
      const int lanes = schedule.vector_length(width, left);
      trips += left / lanes;
      left %= lanes;
    }
  }
  return trips;
}

}  // namespace

bool must_settle(const Kernel& kernel, const Schedule& schedule, const Root& root) {
  if (!root.accumulates()) return false;
  const Level* vector = schedule.find(Level::Kind::kVector);
  std::int64_t terms = 1;
  for (const LoopId loop : kernel.nest) {
    if ((kernel.loops_in(root.offset) & set_of(loop)) != 0) continue;
    terms *= vector && loop == vector->loop ? vector_trips(kernel, schedule, loop, vector->size)
                                            : kernel.extents[loop];
  }
  const std::int64_t in_chunk =
      ir::ceil_div(terms, schedule.parts()) * ir::ceil_div(schedule.parts(), schedule.chunks);
  return would_drift(*root.combiner, kernel.nodes[root.value].dtype, in_chunk);
}

std::optional<Settling> settling_of(const Kernel& kernel, const Schedule& schedule,
                                    const Node& fold, LoopId shared_loop) {
  std::int64_t inner_terms = 1;
  for (auto loop = fold.folded_loops().rbegin(); loop != fold.folded_loops().rend(); ++loop) {
    const std::int64_t trips = *loop == shared_loop
                                   ? vector_trips(kernel, schedule, *loop, schedule.lanes[*loop])
                                   : kernel.extents[*loop];
    if (would_drift(*fold.as<Fold>()->combiner, fold.dtype, inner_terms * trips)) {
      return Settling{*loop, kMaxPlainTerms / inner_terms};
    }
    inner_terms *= trips;
  }
  return std::nullopt;
}

RunningRow::RunningRow(const Kernel& kernel, const Schedule& schedule, const Root& root) {
  const LoopSet inside = loops_inside_ordered(kernel);
  if (const Level* vector = schedule.find(Level::Kind::kVector);
      vector && !has_loop(inside, vector->loop)) {
    width = schedule.vector_length(vector->size, kernel.extents[vector->loop]);
  }
  for (const Affine::Summand& summand : root.offset.summands) {
    const LoopSet loops = kernel.nodes[summand.node].depends;
    if ((loops & kernel.ordered) != 0) continue;
    ((loops & inside) != 0 ? inner_offset : outer_offset).summands.push_back(summand);
  }
}

}  // namespace weft::lowering
