// A schedule as text. Loops are called i0, i1 and so on, and a kernel's buffers b0, b1 and so on.
#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "weft/base/lists.h"
#include "weft/lowering/schedule/schedule.h"

namespace weft::lowering {
namespace {

using enum Level::Kind;

std::string in_lanes(int lanes) { return lanes > 1 ? fmt::format(", {} lanes", lanes) : ""; }

std::string name_of(const Kernel& kernel, LoopId loop) {
  return fmt::format("i{}[{}]", loop, kernel.extents[loop]);
}

std::string text_of(const Kernel& kernel, const Schedule& schedule, const Level& level) {
  const std::string loop = name_of(kernel, level.loop);
  switch (level.kind) {
    case kThread:
      return fmt::format("thread {} in {} parts", loop, level.size);
    case kSplit:
      return fmt::format("split {} by {}", loop, level.size);
    case kVector:
      return fmt::format("vectorise {} by {}", loop, level.size);
    case kUnrolled:
      return fmt::format("unroll {} by {}", loop, level.size);
    case kTeam:
      return fmt::format("team {}{}", loop, in_lanes(schedule.lanes[level.loop]));
    default:
      return "for " + loop;
  }
}

std::string name_of(const Kernel& kernel, const Stage& stage) {
  if (const Rows* rows = stage.rows())
    return fmt::format("rows of {} of b{}", rows->length, rows->slot);
  if (!stage.node()) return fmt::format("all values along i{}", stage.along);
  const Node& node = kernel.nodes[*stage.node()];
  const std::string name = node.is<Load>()    ? fmt::format("b{}", node.as<Load>()->slot)
                           : node.is<Apply>() ? std::string(node.as<Apply>()->op.name())
                                              : "value";
  return fmt::format("{} %{} along i{}", name, *stage.node(), stage.along);
}

std::string text_of(const Kernel& kernel, const Stage& stage) {
  constexpr const char* kMemories[] = {"in registers", "on the stack", "in shared memory"};
  constexpr const char* kFills[] = {"as computed", "copied", "transposed"};
  return fmt::format("stage {} {}, {}", name_of(kernel, stage),
                     kMemories[static_cast<int>(stage.memory)],
                     kFills[static_cast<int>(stage.fill)]);
}

std::string text_of_fold(const Kernel& kernel, const Schedule& schedule, NodeId id) {
  const Node& node = kernel.nodes[id];
  const bool is_shared = std::ranges::count(schedule.team_folds, id) > 0;
  const bool has_own_lanes = !has_loop(node.depends, schedule.vector_loop());
  const auto loops =
      detail::each(node.folded_loops(), [&](LoopId loop) { return name_of(kernel, loop); });
  return fmt::format("fold {} over {}{}{}", node.as<Fold>()->combiner->name(),
                     fmt::join(loops, " "),
                     has_own_lanes ? in_lanes(schedule.lanes[node.folded_loops().back()]) : "",
                     is_shared ? ", by the team" : "");
}

std::vector<std::string> settings_of(const Schedule& schedule) {
  std::vector<std::string> lines;
  if (schedule.team.size > 1) {
    lines.push_back(
        fmt::format("teams of {} threads, {} apart", schedule.team.size, schedule.team.stride));
  }
  if (schedule.parts() > 1 && !schedule.is_parallel)
    lines.emplace_back("one thread takes all parts");
  if (schedule.chunks > 1) lines.push_back(fmt::format("accumulate in {} chunks", schedule.chunks));
  if (schedule.owned_index)
    lines.push_back(fmt::format("thread by the target row %{}", *schedule.owned_index));
  for (const Prefetch& prefetch : schedule.prefetches) {
    lines.push_back(fmt::format("prefetch b{} along i{}", prefetch.slot, prefetch.loop));
  }
  return lines;
}

}  // namespace

std::vector<std::string> describe(const Kernel& kernel, const Schedule& schedule) {
  if (schedule.product) return describe(kernel, *schedule.product);
  std::vector<std::string> lines = settings_of(schedule);
  for (int depth = 0; depth <= std::ssize(schedule.levels); ++depth) {
    const std::string indent(std::size_t{2} * depth, ' ');
    for (const Stage& stage : schedule.stages) {
      if (stage.depth == depth) lines.push_back(indent + text_of(kernel, stage));
    }
    for (NodeId id = 0; id < std::ssize(kernel.nodes); ++id) {
      if (kernel.nodes[id].folded_loops().empty() ||
          schedule.depth_of(kernel.nodes[id].depends) != depth)
        continue;
      lines.push_back(indent + text_of_fold(kernel, schedule, id));
    }
    if (depth < std::ssize(schedule.levels))
      lines.push_back(indent + text_of(kernel, schedule, schedule.levels[depth]));
  }
  return lines;
}

}  // namespace weft::lowering
