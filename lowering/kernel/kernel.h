// A kernel: one nest of loops, and a graph that says what to compute for each element.
//
// The graph has no arrays in it. Reshapes, transposes, slices and the like have become arithmetic
// on indices, and a reduction is a node with loops of its own. Nor does it have an order: an
// emitter computes each node outside all the loops that it does not depend on. That is how a row's
// maximum and sum come to be computed once for each row, in the same kernel that uses them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "weft/ir/program.h"

namespace weft::lowering {

using NodeId = int;
using LoopId = int;
/// Bit i stands for loop i.
using LoopSet = std::uint64_t;
inline constexpr int kMaxLoops = 64;

inline LoopSet set_of(LoopId loop) { return LoopSet{1} << loop; }
LoopSet set_of(std::span<const LoopId> loops);

/// From `low` to `high`, both included.
struct Range {
  std::int64_t low = 0, high = 0;
};

/// A constant plus multiples of index nodes.
struct Affine {
  struct Summand {
    NodeId node;
    std::int64_t factor;
    friend bool operator==(const Summand&, const Summand&) = default;
  };

  Affine(std::int64_t value = 0) : constant(value) {}
  static Affine of(NodeId node);

  std::int64_t constant;
  /// Sorted by node, and no factor is 0.
  std::vector<Summand> summands;

  friend bool operator==(const Affine&, const Affine&) = default;
};

Affine operator+(const Affine& a, const Affine& b);
Affine operator*(const Affine& a, std::int64_t factor);
inline Affine operator-(const Affine& a, const Affine& b) { return a + b * -1; }

/// A position in an array, with one expression for each axis.
using Position = std::vector<Affine>;

/// The offset of a position in a row-major array.
Affine offset_of(const Position& position, const Shape& shape);

struct Node {
  enum class Kind : std::uint8_t {
    // Index nodes, which `Affine` refers to.
    kLoop,      // the counter of `loops[0]`
    kQuotient,  // `index / divisor`, where the index is not negative
    kClamp,     // `index`, moved into `range`
    kDynamic,   // the integer `operands[0]`, known to lie in `range`
    // Values.
    kPending,      // a value that fusion has not decided on yet, or else `operands[0]`
    kConstant,     // `constant`
    kIndexValue,   // `index` as a number
    kNonNegative,  // `index >= 0`
    kLoad,         // the element at offset `index` of buffer `slot`
    kApply,        // the elementwise `op` of the operands
    kMultiplyAdd,  // operands[0] * operands[1] + operands[2], rounded once
    kChoose,       // operands[1] if the kNonNegative operands[0] holds, else operands[2]
    kReduce,       // `op` folded over operands[0] for all values of `loops`
  };

  Kind kind;
  DType dtype = i64;
  std::vector<NodeId> operands = {};
  Affine index = {};
  std::optional<ir::Op> op = {};
  ir::Scalar constant = {};
  std::int64_t divisor = 1;
  Range range = {};
  int slot = -1;
  /// For a load, these are loops that it must be repeated in, because the kernel writes the buffer.
  std::vector<LoopId> loops = {};
  /// Whether this multiplication may be fused with the addition that is its only user.
  bool may_contract = false;
  /// The loops whose counters the node's value depends on.
  LoopSet depends = 0;
  Location location = {};

  /// The operands, and the index nodes in `index`.
  std::vector<NodeId> children() const;
  /// Roughly how many instructions it takes.
  int cost() const;
};

/// An output of a kernel.
struct Root {
  int slot;
  Affine offset;
  NodeId value;
  /// The root is written once for each value of these loops, which are the outer ones.
  LoopSet loops;
  /// If set, the values for one offset are folded with this. Each of the kernel's chunks fills its
  /// own row of `row_size` elements.
  const ir::Primitive* combiner = nullptr;
  std::int64_t row_size = 0;
  /// If set, the value is combined with the element in memory: atomically on a GPU, and one lane
  /// after the other on a CPU.
  const ir::Primitive* atomic = nullptr;
  /// If set, what is stored is the fold of the values so far along the ordered loop. A CPU has this
  /// only for long sums, of which `row_size` advance together.
  const ir::Primitive* running = nullptr;
  /// On a CPU: room for the totals of long sums, if their row is too long for the stack.
  std::optional<int> totals_slot = {};
};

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
  /// atomic root can be vectorised.
  LoopSet ordered = 0;
  /// The parts in which accumulating roots are computed. It depends on shapes alone, so that
  /// results do not depend on the number of threads.
  std::int64_t chunks = 1;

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

/// Interval arithmetic, given the range of each index node.
template <class RangeOfNode>
Range bound(const Affine& index, const RangeOfNode& range_of_node) {
  Range sum{index.constant, index.constant};
  for (const auto [node, factor] : index.summands) {
    const Range own = range_of_node(node);
    sum.low += factor * (factor > 0 ? own.low : own.high);
    sum.high += factor * (factor > 0 ? own.high : own.low);
  }
  return sum;
}

}  // namespace weft::lowering
