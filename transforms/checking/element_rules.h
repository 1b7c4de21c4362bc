// What each op without nested programs does to the nodes of its operands' elements (provenance.h).
// Internal.
#pragma once

#include <span>
#include <vector>

#include "weft/transforms/checking/provenance.h"

namespace weft::detail {

/// One participant's array.
struct Followed {
  Array value;
  /// Of i32. Absent if all would be 0.
  Array nodes = {};
  /// The latest round that it depends on.
  int round = -1;

  bool has_nodes() const { return !is_absent(nodes); }
  Array nodes_or_zeros() const;
};

// These add nodes for the graph's last step.

/// The nodes of a result of this shape, for an op that is no collective.
Array nodes_after(Provenance& graph, const ir::Op& op, std::span<const Followed> operands,
                  const Shape& shape, int participant);

/// Those of each participant's result, for a collective.
Arrays nodes_after_collective(Provenance& graph, const ir::Op& op,
                              std::span<const Followed> by_participant, const Shape& shape);

}  // namespace weft::detail
