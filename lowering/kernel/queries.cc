#include "weft/lowering/kernel/queries.h"

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

#include "weft/lowering/thresholds.h"

namespace weft::lowering {

bool accumulates(const Kernel& kernel) {
  return std::ranges::any_of(kernel.roots, &Root::accumulates);
}

bool loads_own_result(const Kernel& kernel) {
  return std::ranges::any_of(kernel.nodes, &Node::loads_own_result);
}

bool folds_over(const Kernel& kernel, LoopSet loops) {
  return std::ranges::any_of(
      kernel.nodes, [&](const Node& node) { return (set_of(node.folded_loops()) & loops) != 0; });
}

int total_cost(const Kernel& kernel) {
  int cost = 0;
  for (const Node& node : kernel.nodes) cost += node.cost();
  return cost;
}

std::int64_t elements_visited(const Kernel& kernel) {
  std::int64_t most = kernel.trips(set_of(kernel.nest));
  for (const Node& node : kernel.nodes) {
    if (!node.is<Fold>()) continue;
    most = std::max(most, kernel.trips(node.depends | set_of(node.folded_loops())));
  }
  return most;
}

DType narrowest_index(const Kernel& kernel) {
  const auto fits = [&](const Affine& index) {
    const Range range = kernel.range_of(index);
    return std::in_range<std::int32_t>(range.low) && std::in_range<std::int32_t>(range.high);
  };
  return std::ranges::all_of(kernel.nodes, fits, &Node::index) &&
                 std::ranges::all_of(kernel.roots, fits, &Root::offset)
             ? i32
             : i64;
}

bool has_enough_teams(const Kernel& kernel, LoopSet rows) {
  return kernel.trips(rows) >= kEnoughTeams ||
         kernel.trips(set_of(kernel.nest) & ~rows) <= kMaxTeamRow;
}

std::vector<NodeId> outermost_folds(const Kernel& kernel) {
  std::set<NodeId> found;
  std::set<std::pair<NodeId, LoopSet>> seen;
  const std::function<void(NodeId, LoopSet)> visit = [&](NodeId id, LoopSet enclosing) {
    const Node& node = kernel.nodes[id];
    if ((node.depends & enclosing) == 0) enclosing = 0;
    if (!seen.emplace(id, enclosing).second) return;
    if (!node.folded_loops().empty()) {
      if (enclosing == 0) found.insert(id);
      enclosing |= set_of(node.folded_loops());
    }
    for (const NodeId child : node.children()) visit(child, enclosing);
  };
  for (const Root& root : kernel.roots) {
    for (const NodeId id : root.children()) visit(id, 0);
  }
  return {found.begin(), found.end()};
}

LoopSet loops_inside_ordered(const Kernel& kernel) {
  LoopSet inside = 0;
  for (const LoopId loop : kernel.nest) {
    inside = (kernel.ordered & set_of(loop)) != 0 ? 0 : inside | set_of(loop);
  }
  return inside;
}

std::vector<std::int64_t> cut_points(const Kernel& kernel, LoopId loop) {
  // Each stretch is another copy of the loop's body.
  constexpr std::size_t kMaxPoints = 8;
  const std::int64_t extent = kernel.extents[loop];
  std::set<std::int64_t> points = {0, extent};
  for (const Node& node : kernel.nodes) {
    if (!node.is<NonNegative>() || node.index.summands.size() != 1) continue;
    const auto [id, factor] = node.index.summands[0];
    if (!kernel.nodes[id].is_counter_of(loop)) continue;
    // The first trip at which factor * i + constant has changed its sign.
    const std::int64_t constant = node.index.constant;
    const std::int64_t point =
        factor > 0 ? (factor - 1 - constant) / factor : constant / -factor + 1;
    points.insert(std::clamp<std::int64_t>(point, 0, extent));
  }
  if (points.size() > kMaxPoints) return {0, extent};
  return {points.begin(), points.end()};
}

}  // namespace weft::lowering
