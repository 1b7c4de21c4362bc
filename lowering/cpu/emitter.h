// The emitter that follows a CPU's schedule. Each of its four jobs has a file: the loops are in
// kernel.cc, and then there are stages.cc, folds.cc and roots.cc.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "weft/lowering/codegen/graph.h"
#include "weft/lowering/codegen/totals.h"
#include "weft/lowering/schedule/long_sums.h"
#include "weft/lowering/schedule/schedule.h"

namespace weft::lowering {

class CpuEmitter final : public GraphEmitter {
 public:
  CpuEmitter(Builder& builder, const Kernel& kernel, const Schedule& schedule,
             std::vector<Pointer> buffers);

  void emit_tasks(Value begin, Value end);

 private:
  using Body = Builder::Body;

  // Loops.

  /// Part `index` of `count`.
  struct Part {
    Value index;
    std::int64_t count;
  };
  /// The trips from `first` up to `end`, at most `size`, which lie in one stretch between borders.
  struct Block {
    Value first, end;
    std::int64_t size;
    Range stretch;
  };
  /// What the levels so far have left of a loop. By default that is all of it.
  struct Share {
    std::optional<Part> part;
    std::optional<Block> block;
  };
  /// Does `count` trips from `first`. All its runs stay in `range`.
  using StepBody = std::function<void(Value first, int count, Range range)>;

  void emit_parts(Value begin, Value end);
  void emit_level(int depth);
  void emit_loop(int depth);
  void split_loop(const Level& level, const Body& body);
  void vector_loop(LoopId loop, std::int64_t width, const Share& share, const Body& body);
  std::vector<Range> stretches_of(LoopId loop, const Share& share, bool is_cut) const;
  void in_steps(Range stretch, int step, const Share& share, const StepBody& body);
  LoopSet unbound_at(int depth) const { return set_of(kernel_.nest) & ~schedule_.bound_at(depth); }
  bool becomes_bound(LoopSet loops, int depth) const;
  void hoist_roots(int depth);
  void if_owned(int depth, const Body& body);
  void prefetch_in(NodeId pass, LoopId loop);
  Value zero() { return builder_.index(0); }

  // Stages.

  void with_stages(int depth, const Body& body);
  Staged copy_values(const Stage& stage);
  Staged transpose_values(const Stage& stage);
  void transpose_rows(const Staged& staged, bool to_memory);
  /// Room for the values that this pass over a row computes and a later one needs.
  std::vector<Staged> start_kept_rows(const Node& fold, int width);
  void keep_entry(const Staged& row, int lanes);

  // Folds.

  /// One fold's running totals, one for each lane.
  struct Totals {
    const Node& fold;
    /// The loop whose terms the lanes share, or `kNoLoop` if each lane has a fold of its own.
    LoopId shared_loop;
    int lanes;
    Pointer slot = {};
    std::optional<Settling> settling = {};
    std::optional<RowSettler> settler = {};
  };

  Value emit_fold(NodeId id) override;
  Totals start_totals(const Node& fold, int outer_lanes);
  void for_each_term(const Totals& totals, const Body& body);
  void add_term(const Totals& totals);
  Value identity(const ir::Primitive& combiner, DType dtype, int lanes);
  void fold_into(Pointer slot, Value offset, const ir::Primitive& combiner, Value term);
  Value fold_lanes(const ir::Primitive& combiner, Value vector);

  // Roots.

  /// Where the values of an accumulating root are folded, unless that is the chunk's row itself.
  struct Accumulator {
    /// If all lanes fold into one element: a vector of totals for each element of the row.
    std::optional<Pointer> by_lane;
    int lanes = 1;
    std::optional<RowSettler> settler;
  };

  void write_roots(int depth);
  void update_lane_by_lane(const Root& root, Value updates);
  void start_accumulator(const Root& root, Value chunk);
  void accumulate(const Root& root, Value term);
  void count_accumulated_rows(int depth);
  void finish_accumulator(const Root& root);
  Pointer room_for_totals(const Root& root, Value first, int width);
  void start_running_sums(const Root& root);
  Value add_running(const Root& root, Value term);

  const Schedule& schedule_;
  /// How many levels are those of threads.
  const int thread_levels_;
  /// By loop.
  std::vector<Share> shares_;
  /// The values of the schedule's `owned_index` that this thread has.
  Value first_owned_, end_of_owned_;
  std::map<const Root*, Accumulator> accumulators_;
  Pointer running_sums_;
};

}  // namespace weft::lowering
