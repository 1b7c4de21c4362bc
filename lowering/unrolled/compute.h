// Computing the elements of an array. A few get a node each. Many are computed in loops over some
// axes, which are shared with earlier arrays where the order allows it, so that the code stays
// short:
//
//   c = a b           for i: c0 = a[i,0] b00 + a[i,1] b10 + ...   c1 = ...
//   d = c + e                d0 = c0 + e[i,0]                     d1 = ...
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "weft/lowering/unrolled/elements.h"

namespace weft::lowering::unrolled {

/// The positions of neighbouring elements that one node stands for.
using Group = std::span<const Position>;

/// An array that has been computed.
struct Computed {
  /// Its shape, with 1 for the axes that have loops.
  Shape unrolled;
  /// In the order of memory.
  Nodes nodes;
  /// From the outermost.
  Dims looped_axes = {};
  std::vector<LoopId> loops = {};

  Elements as_elements(Graph& graph, const ir::Type& type) const;
};

struct Computation {
  Shape shape;
  /// The instructions of one step. A copy has none.
  int cost;
  /// Gives the node for a group of positions, each of which goes on with the folded axes. `total`
  /// is the result of the step before.
  std::function<NodeId(Group, NodeId total)> step;
  /// The extents of the axes of a reduction, and its first total.
  Shape folded = {};
  NodeId start = -1;
};

/// Adds the nodes inside `scope`. An axis of more than `max_axis` elements gets a loop, and the
/// other limits on the code's length grow with that.
Computed compute(Graph& graph, LoopId scope, const Computation& work, int max_axis);

/// The widths of the nodes for all elements of an array, in the order of memory.
std::vector<int> group_widths(const Graph& graph, const Shape& shape, int cost = 1);

/// The node for `element` of each position.
NodeId joined(Graph& graph, Group group, const Elements::Rule& element);

}  // namespace weft::lowering::unrolled
