#include "weft/lowering/unrolled/compute.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering::unrolled {
namespace {

/// Shorter rows are quicker as scalars, unless each element costs this much.
constexpr int kMinVectorRow = 4, kMinCostOfShortVectors = 15;

/// The axis whose elements are the lanes of vectors, or -1.
int vector_axis(const Graph& graph, const Shape& shape) {
  int axis = shape.size() - 1;
  while (axis >= 0 && shape[axis] == 1) --axis;
  const bool suits = graph.max_width() > 1 && axis >= 0 && shape[axis] >= kMinVectorRow &&
                     shape[axis] <= kMaxSmallAxis;
  return suits ? axis : -1;
}

/// The axes of the result, and then those of the fold, each with the longest first. So arrays that
/// have the same axes in another order get the same nest of loops.
Dims in_order_of_nesting(const Shape& space, int rank) {
  Dims axes = Dims::range(0, space.size());
  std::ranges::stable_sort(
      axes, {}, [&](std::int64_t axis) { return std::pair(axis >= rank, -space[axis]); });
  return axes;
}

/// From the outermost.
Dims choose_looped_axes(const Graph& graph, const Computation& work, std::int64_t max_axis) {
  constexpr std::int64_t kNodesPerAxis = 8, kCostPerAxis = 24;
  const int rank = work.shape.size(), in_lanes = vector_axis(graph, work.shape);
  const Shape space = ir::join(work.shape, work.folded);
  Shape copies = space;
  for (int axis = 0; axis < space.size(); ++axis) {
    const std::int64_t most = max_axis * (work.cost == 0 ? kNodesPerAxis : axis < rank ? 1 : 2);
    if (axis == in_lanes) {
      copies[axis] = ir::ceil_div(space[axis], graph.max_width());
    } else if (space[axis] > most) {
      copies[axis] = 1;
    }
  }
  Dims looped;
  for (const std::int64_t axis : in_order_of_nesting(space, rank)) {
    if (axis == in_lanes) continue;
    if (ir::product(copies) * work.cost > kCostPerAxis * max_axis ||
        (axis < rank && ir::product(ir::subrange(copies, 0, rank)) > kNodesPerAxis * max_axis)) {
      copies[axis] = 1;
    }
    if (copies[axis] < space[axis]) looped.push_back(axis);
  }
  return looped;
}

/// One way to place a computation in loops.
class Attempt {
 public:
  Attempt(Graph& graph, LoopId scope, const Computation& work, const Dims& looped_axes,
          bool shares_loops)
      : graph_(graph),
        work_(work),
        unrolled_(ir::join(work.shape, work.folded)),
        counters_(unrolled_.size()) {
    for (const std::int64_t axis : looped_axes) {
      const std::int64_t trips = std::exchange(unrolled_[axis], 1);
      scope = shares_loops ? graph.latest_loop(scope, trips) : graph.add_loop(scope, trips);
      counters_[axis] = graph.counter(scope);
      if (!outermost_) outermost_ = scope;
      (axis < work.shape.size() ? result_.loops : fold_loops_).push_back(scope);
      if (axis < work.shape.size()) result_.looped_axes.push_back(axis);
    }
    result_.unrolled = ir::subrange(unrolled_, 0, work.shape.size());
    terms_ = positions_in(ir::subrange(unrolled_, work.shape.size(), unrolled_.size()));
  }

  /// Nothing, if the loops would have to wait for themselves.
  std::optional<Computed> run() && {
    const std::vector<Position> positions = positions_in(result_.unrolled);
    for (const int width : group_widths(graph_, result_.unrolled, work_.cost)) {
      const std::optional<NodeId> node =
          fold(Group(positions).subspan(result_.nodes.size(), width));
      if (!node) return std::nullopt;
      for (int lane = 0; lane < width; ++lane) result_.nodes.push_back(graph_.lane(*node, lane));
    }
    return std::move(result_);
  }

 private:
  std::optional<NodeId> fold(Group group) {
    NodeId total = work_.start;
    Nodes carries;
    for (const LoopId loop : fold_loops_) {
      carries.push_back(total = graph_.add_carry(loop, total, static_cast<int>(group.size())));
    }
    for (const Position& term : terms_) {
      graph_.count_effort();
      total = work_.step(detail::each(group, [&](const Position& at) { return placed(at, term); }),
                         total);
    }
    if (outermost_ && graph_[total].waits_for >= *outermost_) return std::nullopt;
    for (; !carries.empty(); carries.pop_back()) total = graph_.close_carry(carries.back(), total);
    return total;
  }

  Position placed(const Position& at, const Position& term) const {
    Position all = detail::joined(at, term);
    for (std::size_t axis = 0; axis < all.size(); ++axis) all[axis] = all[axis] + counters_[axis];
    return all;
  }

  Graph& graph_;
  const Computation& work_;
  // By axis, of the result and then of the fold.
  Shape unrolled_;
  Position counters_;
  std::vector<Position> terms_;
  std::vector<LoopId> fold_loops_;
  std::optional<LoopId> outermost_;
  Computed result_;
};

/// The element at `at`, among those whose axes before `axis` give `offset`.
NodeId pick(Graph& graph, const Computed& array, const Position& at, int axis,
            std::int64_t offset) {
  if (axis == array.unrolled.size()) {
    const NodeId node = array.nodes[offset];
    if (array.loops.empty()) return node;
    return graph.recall(node, array.loops, detail::picked(at, array.looped_axes));
  }
  const std::int64_t extent = array.unrolled[axis];
  const auto entry = [&](std::int64_t i) {
    return pick(graph, array, at, axis + 1, offset * extent + i);
  };
  if (extent == 1) return entry(0);
  if (at[axis].summands.empty()) return entry(at[axis].constant);
  return graph.look_up(detail::each(Dims::range(0, static_cast<int>(extent)), entry), at[axis]);
}

}  // namespace

Elements Computed::as_elements(Graph& graph, const ir::Type& type) const {
  return {type,
          [array = *this, &graph](const Position& at) { return pick(graph, array, at, 0, 0); }};
}

Computed compute(Graph& graph, LoopId scope, const Computation& work, int max_axis) {
  const Dims axes = choose_looped_axes(graph, work, max_axis);
  std::optional<Computed> result = Attempt(graph, scope, work, axes, /*shares_loops=*/true).run();
  if (!result) result = Attempt(graph, scope, work, axes, /*shares_loops=*/false).run();
  return std::move(result).value();
}

std::vector<int> group_widths(const Graph& graph, const Shape& shape, int cost) {
  const int axis = vector_axis(graph, shape);
  const std::int64_t size = ir::product(shape);
  const std::int64_t row = axis >= 0 ? shape[axis] : cost >= kMinCostOfShortVectors ? size : 1;
  std::vector<int> widths;
  for (std::int64_t done = 0; done < size; done += widths.back()) {
    widths.push_back(static_cast<int>(std::min<std::int64_t>(graph.max_width(), row - done % row)));
  }
  return widths;
}

NodeId joined(Graph& graph, Group group, const Elements::Rule& element) {
  return group.size() == 1 ? element(group[0]) : graph.join(detail::each(group, element));
}

}  // namespace weft::lowering::unrolled
