// A kernel: one nest of loops, and a graph that says what to compute for each element.
//
// The graph has no arrays in it. Reshapes, transposes, slices and the like have become arithmetic
// on indices, and a reduction is a node with loops of its own. Nor does it have an order: an
// emitter computes each node outside all the loops that it does not depend on. That is how a row's
// maximum and sum come to be computed once for each row, in the same kernel that uses them.
// How the loops run is up to a schedule (lowering/schedule/schedule.h).
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "weft/ir/program.h"
#include "weft/lowering/kernel/node.h"

namespace weft::lowering {

/// Whether folding this many terms one after the other is a sum that would lose too many digits.
bool would_drift(const ir::Primitive& combiner, DType dtype, std::int64_t terms);

struct Kernel {
  /// A kernel with a loop for each axis that is longer than 1.
  explicit Kernel(const Shape& shape);

  Shape domain;
  /// The current element of the domain, while the kernel is being built.
  Position position;
  /// The loops over the domain, from the outermost.
  std::vector<LoopId> nest;
  /// The trip count of every loop, those of reductions too.
  std::vector<std::int64_t> extents;
  /// Loops whose trips depend on each other, and so cannot be split over threads. Only those of an
  /// updating root can be vectorised.
  LoopSet ordered = 0;

  /// About how often one call of the program runs it.
  double runs = 1;
  /// The slots whose buffers are unlikely to be in any cache when it begins.
  std::set<int> cold_slots;

  std::vector<Node> nodes;
  std::vector<Root> roots;
  /// The variable whose buffer each slot stands for.
  std::vector<ir::Var> buffers;

  NodeId add(Node node);
  NodeId constant(ir::Scalar value);
  NodeId apply(const ir::Op& op, DType result, std::vector<NodeId> operands);
  NodeId load(ir::Var buffer, DType dtype, Affine offset);
  /// `on_true` where `index >= 0`, and else `on_false`.
  NodeId choose(const Affine& index, NodeId on_true, NodeId on_false);
  int slot_of(ir::Var buffer);

  LoopId add_loop(std::int64_t extent);
  Affine counter(LoopId loop);
  /// Division that rounds down, and so also works for negative indices.
  Affine divide(const Affine& index, std::int64_t divisor);
  Affine clamp(const Affine& index, Range range);

  Range range_of(const Affine& index) const;
  LoopSet loops_in(const Affine& index) const;
  LoopSet loops_in(const Position& at) const;
  std::int64_t trips(LoopSet loops) const;
  /// How far an offset moves from one trip of the loop to the next, if that is constant away from
  /// the borders of clamps.
  std::optional<std::int64_t> stride_along(const Affine& offset, LoopId loop) const;

  /// Whether `at` can be carried through one more reshape of an array of this shape. Each reshape
  /// between transposes multiplies the factors of an index, and doubles the tree of its nodes.
  bool can_reshape(const Position& at, const Shape& shape) const;

  /// Ends the building. Drops dead nodes, puts operands before their users, fuses multiplications
  /// with additions, and merges loops that always move together.
  void finish();

  /// Bytes that are equal for finished kernels that have the same code.
  std::string fingerprint() const;

 private:
  Affine intern(Node node);
  std::vector<NodeId> index_nodes_;
};

}  // namespace weft::lowering
