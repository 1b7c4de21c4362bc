// The emitter that follows a GPU's schedule. Its loops and roots are in kernel.cc, and then there
// are folds.cc and stages.cc.
//
// No thread leaves early, because shuffles and barriers need them all. One that has no work repeats
// the last row's folds, and stores nothing. It must not load anything else, since the kernel may be
// overwriting an input that no fold reads.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "weft/lowering/codegen/graph.h"
#include "weft/lowering/codegen/totals.h"
#include "weft/lowering/gpu/team.h"
#include "weft/lowering/schedule/grid.h"

namespace weft::lowering {

class GpuEmitter final : public GraphEmitter {
 public:
  /// The code does the work of `block`, which by default is the one that runs it.
  GpuEmitter(Builder& builder, const Kernel& kernel, const Schedule& schedule,
             const GridLayout& layout, std::vector<Pointer> buffers,
             std::optional<Value> block = {});

  void emit();

 private:
  using Body = Builder::Body;
  using Loops = std::vector<LoopId>;

  // Loops and roots.

  /// One trip of an unrolled loop that the team shares.
  struct Trip {
    Region region;
    Value has_work;
  };

  int lanes_for(const Loops& shared) const {
    return shared.empty() ? 1 : schedule_.lanes[shared.back()];
  }
  std::int64_t vectors_in(const Loops& loops, int lanes) const {
    return kernel_.trips(set_of(loops)) / lanes;
  }
  std::int64_t shared_trips(const Loops& loops) const;
  Counter scalar_counter(LoopId loop, Value at) const {
    return {loop, at, 1, {0, kernel_.extents[loop] - 1}};
  }
  std::vector<Counter> counters_at(Value vector, const Loops& loops, int lanes);
  void when(Value condition, std::vector<Counter> counters, const Body& body);
  void emit_serial_loops(std::span<const LoopId> loops, const ThreadTotal* running);
  void write_roots_alone(const ThreadTotal* running);
  void emit_row(Value team);
  void emit_tail(Value team);
  void emit_copies(Value thread);
  void write_row();
  void compute_roots();
  void write_roots();
  void share_loop(const Loops& loops, const Body& body);

  // Folds.

  Value identity(const ir::Primitive& combiner, DType dtype, int lanes = 1);
  void store_block_totals();
  Value fold_in_team(const Node& node);
  Value emit_fold(NodeId id) override;
  void emit_running_fold(const Root& root, Value has_row);

  // Stages.

  /// One side of a block's tile, which covers `length` trips of a loop from `corner` on.
  struct Side {
    LoopId loop;
    std::int64_t length;
    Value corner;
    /// An offset that moves along this side, and the elements in a sector of its buffer. That is
    /// given as 1 if each of the tile's rows starts a sector, or if they cannot be made to.
    const Affine& offset;
    int sector;
  };

  bool keeps_values(const Loops& loops) const;
  std::vector<Trip>& kept_trips(const Loops& loops);
  void with_staged_rows(const Body& body);
  Value start_of_span(const Rows& rows);
  void copy_rows(const Staged& staged, bool to_shared);
  void use_staged_rows(Value row);
  void emit_tile();
  Side tile_side(LoopId loop, const Affine& offset, DType dtype, Value& block);
  Value misalignment(const Side& fast, const Side& slow, Value row);
  void sweep_tile(const Side& fast, const Side& slow, const Body& body);
  std::int64_t teams_per_block() const { return layout_.grid.threads / schedule_.team.size; }

  const Schedule& schedule_;
  const GridLayout& layout_;
  const Value block_, thread_;
  Team team_;
  std::map<Loops, std::vector<Trip>> kept_trips_;
  /// The rows of all of the block's teams.
  std::vector<Staged> staged_rows_;
  /// What this thread has folded for each accumulating root.
  std::map<const Root*, ThreadTotal> totals_;
};

}  // namespace weft::lowering
