// Emits the values of a kernel's graph. The CPU and the GPU share this, and differ in their loops.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "weft/lowering/kernel/kernel.h"
#include "weft/lowering/mlir/builder.h"
#include "weft/lowering/schedule/stage.h"

namespace weft::lowering {

/// A loop's counter at the point where code is being emitted.
struct Counter {
  LoopId loop;
  /// An index. With several lanes, they have this value and the following ones.
  Value first;
  int lanes;
  /// All the values that the counter takes in this copy of the loop's body.
  Range range;
};

class GraphEmitter {
 public:
  GraphEmitter(const GraphEmitter&) = delete;
  GraphEmitter& operator=(const GraphEmitter&) = delete;

 protected:
  /// A stage that has been filled.
  struct Staged {
    const Stage* stage;
    Pointer entries;
    /// The elements in an entry, which are several if it has one for each lane.
    int width = 1;
    /// The trip that the first entry stands for, unless that is 0.
    std::optional<Value> first = {};
  };

  /// Code in which some counters are bound, and the values that have been emitted there.
  struct Region {
    std::vector<Counter> counters;
    LoopSet binds = 0;
    std::unordered_map<NodeId, Value> values = {};
    std::vector<Staged> stages = {};
  };

  /// Counters and offsets have the dtype `index_type`, which is i32 or i64.
  GraphEmitter(Builder& builder, const Kernel& kernel, std::vector<Pointer> buffers,
               DType index_type = i64);
  virtual ~GraphEmitter() = default;

  /// Emits the loops of a fold that has some. All that it depends on is bound.
  virtual Value emit_fold(NodeId id) = 0;

  /// The node's value for the current counters. It is emitted here, unless that has been done.
  Value value(NodeId id);
  /// Gives the node a value for the rest of the current region.
  void define(NodeId id, Value known);
  /// Runs `body`, which emits a region of code in which these counters are bound.
  void within(std::vector<Counter> counters, const Builder::Body& body);
  /// Likewise, in a region that keeps its values. Their code must dominate each later visit.
  void revisit(Region& region, const Builder::Body& body);
  /// Emits all that the nodes need and that does not depend on `inner`, the loops about to start.
  void hoist(std::span<const NodeId> nodes, LoopSet inner);

  /// A plain loop over the whole range of a counter.
  void scalar_loop(LoopId loop, const Builder::Body& body);
  /// Nests `loops`, each made by `emit_loop`, and hoists the term's parts out of each.
  void nest_around(NodeId term, std::span<const LoopId> loops,
                   const std::function<void(LoopId, const Builder::Body&)>& emit_loop,
                   const Builder::Body& body);
  /// The counters of loops that have been flattened into the single index `flat`.
  std::vector<Counter> unflatten(Value flat, std::span<const LoopId> loops);

  /// The lanes of whichever of these loops is vectorised here, or 1.
  int lanes_in(LoopSet loops) const;

  /// The elements of a buffer, which may be staged.
  Value read(int slot, const Affine& offset, DType dtype);
  void write(int slot, const Affine& offset, Value elements);
  /// The elements at `base + offset`.
  Value load(Pointer base, const Affine& offset, DType dtype);
  void store(Pointer base, const Affine& offset, Value elements);
  Value index_constant(std::int64_t number);
  Value index_value(const Affine& index);
  Value combine(const ir::Primitive& combiner, Value a, Value b);

  /// From here to the end of the current region, the stage stands in for what it holds.
  void use(const Staged& staged);
  bool is_staged(NodeId id) const;
  /// Whether the current region itself binds one of these loops, or there are none.
  bool is_innermost_for(LoopSet loops) const;
  const Counter& counter(LoopId loop) const;

  Builder& builder_;
  const Kernel& kernel_;
  std::vector<Pointer> buffers_;
  const DType index_type_;

 private:
  /// The offsets `base + stride * lane + irregular[lane]`.
  struct Address {
    Value base;
    std::int64_t stride = 0;
    std::optional<Value> irregular = {};
    int lanes = 1;
  };

  const Value* find_value(NodeId id) const;
  const Staged* find_staged(NodeId id) const;
  const Staged* find_staged(int slot, const Affine& offset) const;
  Value emit(NodeId id);
  Value emit_index(NodeId id, std::span<const Value> operands);
  Value emit_choice(const Node& node);
  std::optional<Value> load_either(Value test, NodeId on_true, NodeId on_false);
  Range current_range(const Affine& index) const;
  Range current_range_of(NodeId id) const;
  Address address_of(const Affine& index);
  void add_to(Address& address, const Affine& index, std::int64_t scale);
  Value all_lanes(const Address& address);
  Value load_strided(Pointer base, const Address& address, DType dtype);
  std::optional<std::pair<NodeId, Counter>> only_vector(const Affine& offset) const;
  Value load_lane_by_lane(Pointer base, const Affine& offset, DType dtype, const Counter& lanes);
  std::optional<Value> load_at_border(Pointer base, const Affine& offset, DType dtype, NodeId clamp,
                                      const Counter& lanes);

  std::vector<Region> regions_;
  /// The dtype of vectors of indices: i32 where they all fit, which halves their cost.
  DType lane_index_;
};

}  // namespace weft::lowering
