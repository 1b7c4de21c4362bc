#include "weft/lowering/schedule/one_block.h"

#include "weft/ir/dims.h"
#include "weft/lowering/kernel/queries.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

Schedule thread_for_each_element(const Kernel& kernel) {
  Schedule schedule;
  schedule.is_parallel = true;
  schedule.lanes.assign(kernel.extents.size(), 1);
  for (const LoopId loop : kernel.nest) schedule.thread(loop, kernel.extents[loop]);
  return schedule;
}

std::int64_t all_threads(const GridLayout& layout) {
  return layout.grid.blocks * layout.grid.threads;
}

bool has_too_large_teams(const Kernel& kernel, const Schedule& schedule, int threads) {
  const auto [size, stride] = schedule.team;
  const std::int64_t wanted = all_threads(GridLayout(kernel, schedule));
  const bool has_idle_turns =
      wanted > threads && elements_visited(kernel) < wanted * kTermsPerThread;
  return size > 1 && (size * stride > threads || has_idle_turns);
}

}  // namespace

Schedule fitted_to_block(const Kernel& kernel, Schedule schedule, int threads) {
  // The next kernel expects a total from each of its blocks.
  if (accumulates(kernel)) return schedule;
  if (schedule.find(Level::Kind::kSplit)) return thread_for_each_element(kernel);
  schedule.stages.clear();
  while (has_too_large_teams(kernel, schedule, threads)) schedule.team.size /= 2;
  return schedule;
}

GridLayout layout_in_blocks_of(int threads, const Kernel& kernel, const Schedule& schedule) {
  GridLayout layout(kernel, schedule);
  layout.grid = {ir::ceil_div(all_threads(layout), threads), threads};
  return layout;
}

}  // namespace weft::lowering
