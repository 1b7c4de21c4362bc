// The graph of an unrolled kernel, in which each element of a small array is a node of its own.
//
// Equal nodes are merged and constants are folded as they are added. So masks, slices and pads cost
// nothing, and the columns of a Jacobian share all that their seeds have in common. Nodes have no
// order. Each belongs to the innermost loop that it depends on, which is its *scope*.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "weft/ir/op.h"
#include "weft/lowering/kernel/affine.h"

namespace weft::lowering::unrolled {

using Nodes = std::vector<NodeId>;

/// The outermost loop. Its counter is the number of the row.
inline constexpr LoopId kRowLoop = 0;

struct Node {
  enum class Kind : std::uint8_t {
    /// `number` has its bits.
    kConstant,
    /// That of its scope, an i64.
    kCounter,
    /// operands[0] in the first trip of its scope, and then operands[1] of the trip before.
    kCarry,
    /// The carry operands[0], once its loop has ended.
    kResult,
    /// An elementwise `op` of the operands.
    kApply,
    /// operands[0] * operands[1] + operands[2], rounded once.
    kMultiplyAdd,
    /// These read and write the buffer `number` at the offset `index`.
    kLoad,
    kStore,
    /// Memory that holds the operands.
    kTable,
    /// Memory that holds operands[0] for each trip of the loops from `number` to its own scope.
    kTape,
    /// The entry `index` of a table or a tape.
    kLookup,
    /// The vector of the operands.
    kJoin,
    /// The element `number` of a vector.
    kLane,
  };

  Kind kind;
  DType dtype;
  Nodes operands = {};
  std::int64_t number = 0;
  Affine index = {};
  std::optional<ir::Op> op = {};
  /// How many neighbouring elements of an array it stands for.
  int width = 1;
  LoopId scope = kRowLoop;
  /// The latest loop that must have ended before it can be computed, or else `kRowLoop`.
  LoopId waits_for = kRowLoop;

  bool applies(const ir::Primitive& primitive) const { return op && op->is(primitive); }
  /// The operands, and the nodes in `index`.
  Nodes children() const;
};

/// Loops are numbered as they are added, and one may wait only for those before it.
struct Loop {
  LoopId parent;
  /// If they are not counted, it goes on while the carry `test` is true in any row.
  std::optional<std::int64_t> trips;
  /// Whether the counter goes down.
  bool reverse = false;
  NodeId counter = -1, test = -1;
};

/// Roughly the length of an elementwise op's code.
int instructions_of(const ir::Op& op);

/// Thrown when a graph outgrows all that could be worth compiling.
struct TooLarge {};

class Graph {
 public:
  /// No node will be wider than `max_width`.
  explicit Graph(int max_width);

  int max_width() const { return max_width_; }
  int size() const { return static_cast<int>(nodes_.size()); }
  const Node& operator[](NodeId id) const { return nodes_[id]; }
  const std::vector<Loop>& loops() const { return loops_; }
  /// Whether `inner` is `outer`, or lies inside it.
  bool encloses(LoopId outer, LoopId inner) const;
  /// Notes one more step of the building. Throws `TooLarge` after too many.
  void count_effort();

  // Arithmetic. Where a single element meets a vector, it is repeated.

  NodeId constant(ir::Scalar value);
  /// A number with the dtype of a node.
  NodeId constant_like(NodeId like, double value);
  std::optional<ir::Scalar> constant_of(NodeId id) const;
  NodeId apply(const ir::Op& op, Nodes operands);
  NodeId convert(NodeId id, DType dtype);
  NodeId multiply_add(NodeId a, NodeId b, NodeId c);
  NodeId join(const Nodes& elements);
  NodeId lane(NodeId vector, int which);

  // Indices, whose nodes are i64.

  NodeId value_of(const Affine& index);
  Affine index_of(NodeId id) const;
  /// The index, moved into the range from 0 to `last`.
  Affine clamp(const Affine& index, std::int64_t last);
  /// Of an index that is not negative.
  Affine divide(const Affine& index, std::int64_t divisor);
  NodeId is_equal(const Affine& a, const Affine& b);

  // Memory.

  NodeId load(int buffer, DType dtype, const Affine& offset);
  void store(int buffer, const Affine& offset, NodeId value, int width);
  /// entries[index].
  NodeId look_up(const Nodes& entries, const Affine& index);
  /// What an element was in these trips of a nest of loops.
  NodeId recall(NodeId element, std::span<const LoopId> nest, const Position& trips);

  // Loops.

  LoopId add_loop(LoopId parent, std::optional<std::int64_t> trips, bool reverse = false);
  /// The latest loop with that parent and those trips, or else a new one.
  LoopId latest_loop(LoopId parent, std::int64_t trips);
  Affine counter(LoopId loop) const { return Affine::of(loops_[loop].counter); }
  NodeId add_carry(LoopId loop, NodeId first, int width);
  /// Says what the carry is in the next trip, and gives what it is after the last.
  NodeId close_carry(NodeId carry, NodeId next);
  void set_test(LoopId loop, NodeId carry) { loops_[loop].test = carry; }

 private:
  NodeId append(Node node);
  /// Gives the node that is equal to this one, which is added if there is none.
  NodeId intern(Node node);
  /// Likewise, once it has the scope, the wait and the width that follow from its children.
  NodeId derive(Node node);
  bool is_number(NodeId id, double value) const;
  std::optional<NodeId> without_work(const ir::Op& op, const Nodes& operands) const;

  int max_width_;
  int effort_ = 0;
  std::vector<Node> nodes_;
  std::vector<Loop> loops_;
  std::unordered_map<std::string, NodeId> known_;
};

}  // namespace weft::lowering::unrolled
