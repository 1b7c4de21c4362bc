#include "weft/lowering/kernel/queries.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <set>
#include <utility>

#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

/// The first trip at which the index has another sign than at the start.
std::optional<std::int64_t> change_of_sign(const Kernel& kernel, const Affine& index, LoopId loop) {
  const std::optional<std::int64_t> first = index_at(kernel, index, loop, 0);
  if (!first) return std::nullopt;
  const auto trips = std::views::iota(std::int64_t{0}, kernel.extents[loop]);
  const auto change = std::ranges::partition_point(trips, [&](std::int64_t trip) {
    return (index_at(kernel, index, loop, trip) < 0) == (*first < 0);
  });
  return change == trips.end() ? std::nullopt : std::optional(*change);
}

bool loads_neighbours(const Kernel& kernel, LoopId loop) {
  return std::ranges::all_of(kernel.nodes, [&](const Node& node) {
    if (!node.is<Load>()) return true;
    const std::optional<std::int64_t> stride = kernel.stride_along(node.index, loop);
    return stride == 0 || stride == 1;
  });
}

}  // namespace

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

std::int64_t bytes_loaded(const Kernel& kernel, int slot) {
  std::int64_t most = 0;
  for (const Node& node : kernel.nodes) {
    if (node.loads(slot)) most = std::max(most, kernel.trips(node.depends) * itemsize(node.dtype));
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

std::vector<std::int64_t> cut_points(const Kernel& kernel, LoopId loop, int lanes) {
  // Each stretch is another copy of the loop's body.
  constexpr std::size_t kMaxPoints = 8;
  const std::int64_t extent = kernel.extents[loop];
  const std::int64_t margin =
      extent >= kMinVectorsForWholeBorders * lanes && loads_neighbours(kernel, loop) ? lanes : 0;
  std::set<std::int64_t> points = {0, extent};
  for (const Node& node : kernel.nodes) {
    if (!node.is<NonNegative>()) continue;
    if (const std::optional<std::int64_t> point = change_of_sign(kernel, node.index, loop)) {
      points.insert(std::clamp(*point, margin, extent - margin));
    }
  }
  if (points.size() > kMaxPoints) return {0, extent};
  return {points.begin(), points.end()};
}

std::optional<std::int64_t> index_at(const Kernel& kernel, const Affine& index, LoopId loop,
                                     std::int64_t trip) {
  if (index.summands.size() != 1) return std::nullopt;
  const auto [id, factor] = index.summands[0];
  const Node& node = kernel.nodes[id];
  if (node.is_counter_of(loop)) return factor * trip + index.constant;
  const auto inner = node.is<Clamp>() ? index_at(kernel, node.index, loop, trip) : std::nullopt;
  if (!inner) return std::nullopt;
  return factor * std::clamp(*inner, node.range.low, node.range.high) + index.constant;
}

}  // namespace weft::lowering
