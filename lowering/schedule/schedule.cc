#include "weft/lowering/schedule/schedule.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "weft/lowering/kernel/queries.h"
#include "weft/lowering/schedule/heuristics.h"

namespace weft::lowering {

using enum Level::Kind;

Schedule& Schedule::add(Level level) {
  levels.push_back(level);
  return *this;
}

Schedule& Schedule::stage(Stage stage) {
  stage.depth = static_cast<int>(levels.size());
  stages.push_back(std::move(stage));
  return *this;
}

const Level* Schedule::find(Level::Kind kind, LoopId loop) const {
  const auto found = std::ranges::find_if(levels, [&](const Level& level) {
    return level.kind == kind && (loop == kNoLoop || level.loop == loop);
  });
  return found == levels.end() ? nullptr : &*found;
}

std::vector<LoopId> Schedule::loops_of(Level::Kind kind) const {
  std::vector<LoopId> loops;
  for (const Level& level : levels) {
    if (level.kind == kind) loops.push_back(level.loop);
  }
  return loops;
}

LoopId Schedule::vector_loop() const {
  const Level* level = find(kVector);
  return level ? level->loop : kNoLoop;
}

// A loop gets its counter from the last of its levels.
LoopSet Schedule::bound_at(int depth) const {
  LoopSet started = 0, unfinished = 0;
  for (int i = 0; i < std::ssize(levels); ++i)
    (i < depth ? started : unfinished) |= set_of(levels[i].loop);
  return started & ~unfinished;
}

int Schedule::depth_of(LoopSet loops) const {
  auto depth = static_cast<int>(levels.size());
  while (depth > 0 && !has_loop(loops, levels[depth - 1].loop)) --depth;
  return depth;
}

std::int64_t Schedule::parts() const {
  std::int64_t count = 1;
  for (const Level& level : levels) count *= level.kind == kThread ? level.size : 1;
  return count;
}

std::int64_t Schedule::tasks(const Kernel& kernel) const {
  if (product) return product->tasks();
  if (owned_index) return kernel.nodes[*owned_index].range.high + 1;
  return accumulates(kernel) ? chunks : parts();
}

int Schedule::vector_length(std::int64_t width, std::int64_t count) const {
  const auto most = static_cast<unsigned>(std::min(width, count));
  return static_cast<int>(count <= register_lanes || count == width ? most : std::bit_floor(most));
}

Schedule choose_schedule(const Kernel& kernel, const Target& target) {
  return target.is_gpu() ? schedule_for_gpu(kernel) : schedule_for_cpu(kernel, target);
}

Schedule serial_schedule(const Kernel& kernel) {
  std::vector<LoopId> loops = kernel.nest;
  std::ranges::stable_partition(loops,
                                [&](LoopId loop) { return !has_loop(kernel.ordered, loop); });
  Schedule schedule;
  schedule.lanes.assign(kernel.extents.size(), 1);
  for (const LoopId loop : loops) schedule.serial(loop);
  return schedule;
}

}  // namespace weft::lowering
