#include "weft/lowering/schedule/grid.h"

#include <algorithm>
#include <bit>

#include "weft/ir/dims.h"
#include "weft/lowering/kernel/queries.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {

using enum Level::Kind;
using ir::ceil_div;

GridLayout::GridLayout(const Kernel& kernel, const Schedule& schedule)
    : index_type(narrowest_index(kernel) == i32 ? index_type_for(elements_visited(kernel)) : i64),
      outer(schedule.loops_of(kThread)),
      inner(schedule.loops_of(kTeam)),
      has_tiles(schedule.find(kSplit) != nullptr) {
  std::erase_if(outer, [&](LoopId loop) { return has_loop(set_of(inner), loop); });
  if (has_tiles) {
    grid = {schedule.parts(), kBlockThreads};
    return;
  }
  if (const Level* unrolled = schedule.find(kUnrolled)) {
    copies = static_cast<int>(unrolled->size);
    grid = {ceil_div(schedule.parts(), kBlockThreads), kBlockThreads};
    return;
  }
  if (const Level* vector = schedule.find(kVector)) outer_lanes = static_cast<int>(vector->size);
  std::int64_t teams = 1;
  if (!outer.empty()) {
    const std::int64_t extent = kernel.extents[outer.back()];
    columns = extent / outer_lanes;
    padded_columns = ceil_div(columns, schedule.team.stride) * schedule.team.stride;
    teams = kernel.trips(set_of(outer)) / extent * padded_columns + extent % outer_lanes;
  }
  const std::int64_t wanted =
      std::clamp<std::int64_t>(teams * schedule.team.size, kWarpSize, kBlockThreads);
  const auto threads = static_cast<int>(std::bit_ceil(static_cast<unsigned>(wanted)));
  grid = {ceil_div(teams, threads / schedule.team.size), threads};
}

}  // namespace weft::lowering
