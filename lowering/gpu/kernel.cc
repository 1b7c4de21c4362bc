// No thread leaves early, because shuffles and barriers need them all. One that has no work repeats
// the last row's reductions, and stores nothing. It must not load anything else, since the kernel
// may be overwriting an input that no reduction reads.
#include "weft/lowering/gpu/kernel.h"

#include <map>

#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/codegen/graph.h"
#include "weft/lowering/codegen/totals.h"
#include "weft/lowering/gpu/atomic.h"
#include "weft/lowering/schedule/gpu.h"

namespace weft::lowering {
namespace {

using Values = Builder::Values;
using Loops = std::vector<LoopId>;

class GpuKernelEmitter final : public GraphEmitter {
 public:
  GpuKernelEmitter(Builder& builder, const Kernel& kernel, const GpuStrategy& strategy,
                   std::vector<Pointer> buffers)
      : GraphEmitter(builder, kernel, std::move(buffers), strategy.index_type),
        strategy_(strategy),
        block_(cast(builder.block_index(), index_type_)),
        thread_(cast(builder.thread_index(), index_type_)),
        team_(strategy.team, thread_, strategy.grid.threads) {}

  void emit() {
    for (const Root& root : kernel_.roots) {
      if (!root.combiner) continue;
      totals_.try_emplace(&root, *root.combiner,
                          identity(*root.combiner, kernel_.nodes[root.value].dtype),
                          shared_trips(strategy_.inner));
    }
    if (strategy_.tiling) {
      emit_tile(*strategy_.tiling);
    } else if (strategy_.parts > 1) {
      emit_parts(block_ * strategy_.grid.threads + thread_);
    } else {
      const Value team = block_ * (strategy_.grid.threads / strategy_.team.size) + team_.number();
      emit_row(team);
      emit_tail(team);
    }
    store_block_totals();
  }

 private:
  /// One trip of an unrolled loop that the team shares.
  struct Trip {
    Region region;
    Value has_work;
  };

  std::int64_t vectors_in(const Loops& loops, int lanes) const {
    return kernel_.trips(set_of(loops)) / lanes;
  }

  /// The most trips that one member makes where the team shares these loops.
  std::int64_t shared_trips(const Loops& loops) const {
    return ir::ceil_div(vectors_in(loops, strategy_.lanes_for(loops)), strategy_.team.size);
  }

  Counter scalar_counter(LoopId loop, Value at) const {
    return {loop, at, 1, {0, kernel_.extents[loop] - 1}};
  }

  /// The counters of flattened loops, at the start of one of their vectors.
  std::vector<Counter> counters_at(Value vector, const Loops& loops, int lanes) {
    std::vector<Counter> counters = unflatten(vector * lanes, loops);
    for (Counter& each : counters) each.lanes = each.loop == loops.back() ? lanes : 1;
    return counters;
  }

  void when(Value condition, std::vector<Counter> counters, const Builder::Body& body) {
    builder_.if_then(condition, [&] { within(std::move(counters), body); });
  }

  // Rows.

  void emit_row(Value team) {
    const std::int64_t columns = strategy_.columns, padded = strategy_.padded_columns;
    const std::int64_t rows = vectors_in(strategy_.outer, strategy_.outer_lanes);
    Value row = team;
    if (padded > columns) {
      row = select(team % padded < columns, team / padded * columns + team % padded, rows);
    }
    const Value has_work = row < rows;
    if (kernel_.ordered != 0 || !strategy_.team_reductions.empty()) {
      // An idle team joins its neighbour, whose memory the warp is loading anyway.
      const Value nearest = team / padded * columns + minimum(team % padded, columns - 1);
      row = minimum(padded > columns ? nearest : team, rows - 1);
    }
    within(counters_at(row, strategy_.outer, strategy_.outer_lanes), [&] {
      if (kernel_.ordered != 0) return emit_running_fold(kernel_.roots[0], has_work);
      for (const NodeId id : strategy_.team_reductions) define(id, fold_in_team(kernel_.nodes[id]));
      when(has_work, {}, [&] { write_row(); });
    });
  }

  /// The elements that fill no vector.
  void emit_tail(Value team) {
    if (strategy_.outer.empty()) return;
    const LoopId loop = strategy_.outer.back();
    const std::int64_t vectors = strategy_.columns,
                       left = kernel_.extents[loop] % strategy_.outer_lanes;
    if (left == 0) return;
    const Value element = team + vectors * (strategy_.outer_lanes - 1);
    when((team >= vectors) & (team < vectors + left), {scalar_counter(loop, element)},
         [&] { write_roots(); });
  }

  /// One element from each part of the first loop. The last part may be shorter than the others.
  void emit_parts(Value thread) {
    const LoopId cut = strategy_.outer[0];
    const std::int64_t extent = kernel_.extents[cut], parts = strategy_.parts;
    const std::int64_t length = ir::ceil_div(extent, parts);
    std::vector<Counter> others = unflatten(thread, strategy_.outer);
    const Value first = others.back().first;
    others.pop_back();
    const auto all_at_once = [&] {
      std::vector<Region> trips;
      for (int part = 0; part < parts; ++part) {
        trips.push_back({{scalar_counter(cut, first + part * length)}});
        revisit(trips.back(), [&] { compute_roots(); });
      }
      for (Region& trip : trips) revisit(trip, [&] { write_roots(); });
    };
    const auto one_by_one = [&] {
      builder_.for_loop(first, index_constant(extent), index_constant(length),
                        [&](Value i) { within({scalar_counter(cut, i)}, [&] { write_roots(); }); });
    };
    when(first < length, std::move(others), [&] {
      for (const Root& root : kernel_.roots) hoist(nodes_of(root), set_of(cut));
      if (extent % parts == 0) return all_at_once();
      builder_.if_then(first < extent - (parts - 1) * length, all_at_once, one_by_one);
    });
  }

  void write_row() {
    const Loops& inner = strategy_.inner;
    if (inner.empty()) return when(team_.member() == 0, {}, [&] { write_roots(); });
    for (const Root& root : kernel_.roots) hoist(nodes_of(root), set_of(inner));
    if (!strategy_.keeps_rows) return share_loop(inner, [&] { write_roots(); });
    for (Trip& trip : kept_trips(inner)) {
      builder_.if_then(trip.has_work, [&] { revisit(trip.region, [&] { write_roots(); }); });
    }
  }

  void compute_roots() {
    for (const Root& root : kernel_.roots) value(root.value);
  }

  /// All values come before any store, because a root may overwrite an input.
  void write_roots() {
    compute_roots();
    for (const Root& root : kernel_.roots) {
      if (root.combiner) {
        const Value terms = splat(value(root.value), lanes_in(root.loops));
        totals_.at(&root).add(fold_lanes(*root.combiner, terms));
        continue;
      }
      // A root of the outer loops is written only where the inner ones start.
      Value is_first = builder_.constant(ir::Scalar::of(true));
      for (const LoopId loop : kernel_.nest) {
        if ((root.loops & set_of(loop)) == 0) is_first = is_first & (counter(loop).first == 0);
      }
      when(is_first, {}, [&] {
        const Pointer buffer = buffers_[root.slot];
        if (!root.atomic) return store(buffer, root.offset, value(root.value));
        emit_atomic_update(*root.atomic, buffer, index_value(root.offset), value(root.value));
      });
    }
  }

  /// The members of the team take turns at the vectors of these loops.
  void share_loop(const Loops& loops, const Builder::Body& body) {
    const int lanes = strategy_.lanes_for(loops);
    builder_.for_loop(team_.member(), index_constant(vectors_in(loops, lanes)),
                      index_constant(strategy_.team.size),
                      [&](Value vector) { within(counters_at(vector, loops, lanes), body); });
  }

  /// Likewise with no loop, so that a later pass finds the values of an earlier one.
  std::vector<Trip>& kept_trips(const Loops& loops) {
    std::vector<Trip>& trips = kept_trips_[loops];
    const int lanes = strategy_.lanes_for(loops);
    const std::int64_t vectors = vectors_in(loops, lanes), size = strategy_.team.size;
    for (std::int64_t first = std::ssize(trips) * size; first < vectors; first += size) {
      const Value vector = team_.member() + first;
      trips.push_back(
          {{counters_at(minimum(vector, vectors - 1), loops, lanes)}, vector < vectors});
    }
    return trips;
  }

  // Folds.

  Value identity(const ir::Primitive& combiner, DType dtype, int lanes = 1) {
    return splat(builder_.constant(ir::identity_of(combiner, dtype)), lanes);
  }

  /// An accumulating root has one element for each block, which a later kernel folds.
  void store_block_totals() {
    const int threads = strategy_.grid.threads;
    Team whole_block({.size = threads}, thread_, threads);
    for (const auto& [root, own] : totals_) {
      const Value total = whole_block.fold(*root->combiner, own.value()).total;
      builder_.if_then(thread_ == 0, [&] { builder_.store(buffers_[root->slot], block_, total); });
    }
  }

  /// Each thread folds its share of the terms, and then the team folds the threads' totals.
  Value fold_in_team(const Node& node) {
    const NodeId term = node.operands[0];
    const ir::Primitive& combiner = node.op.value().primitive();
    const int columns = lanes_in(node.depends);
    const Value nothing = identity(combiner, node.dtype, columns * strategy_.lanes_for(node.loops));
    hoist({&term, 1}, set_of(node.loops));
    Value own = nothing;
    if (strategy_.keeps_rows) {
      for (Trip& trip : kept_trips(node.loops)) {
        revisit(trip.region,
                [&] { own = combine(combiner, own, select(trip.has_work, value(term), nothing)); });
      }
    } else {
      const ThreadTotal total(combiner, nothing, shared_trips(node.loops));
      share_loop(node.loops, [&] { total.add(value(term)); });
      own = total.value();
    }

    if (columns == 1) own = fold_lanes(combiner, own);
    Values totals(columns);
    for (int i = 0; i < columns; ++i) totals[i] = team_.fold(combiner, lanes_of(own, i, 1)).total;
    return join_lanes(totals);
  }

  /// A reduction that one thread does alone.
  Value emit_reduction(NodeId id) override {
    const Node& node = kernel_.nodes[id];
    const NodeId term = node.operands[0];
    if (node.loops.empty()) return value(term);
    const ir::Primitive& combiner = node.op.value().primitive();
    const ThreadTotal total(combiner, identity(combiner, node.dtype, lanes_in(node.depends)),
                            kernel_.trips(set_of(node.loops)));
    nest_around(
        term, node.loops, [&](LoopId loop, const Builder::Body& body) { scalar_loop(loop, body); },
        [&] { total.add(value(term)); });
    return total.value();
  }

  /// The team moves along its row with an element for each member, and carries the total.
  void emit_running_fold(const Root& root, Value has_row) {
    const ir::Primitive& combiner = *root.running;
    const LoopId loop = strategy_.inner[0];
    const Value nothing = identity(combiner, kernel_.nodes[root.value].dtype);
    const Value length = index_constant(kernel_.extents[loop]);
    hoist(nodes_of(root), set_of(loop));
    const ThreadTotal before(combiner, nothing, shared_trips(strategy_.inner));
    const auto advance = [&](Value first) {
      const Counter at = scalar_counter(loop, first + team_.member());
      const Value has_work = has_row & (at.first < length);
      const auto load_term = [&] {
        Values term;
        within({at}, [&] { term = {value(root.value)}; });
        return term;
      };
      const Team::Folds folds = team_.fold(
          combiner, builder_.if_else(has_work, load_term, [&] { return Values{nothing}; })[0]);
      when(has_work, {at},
           [&] { store(buffers_[root.slot], root.offset, before.with(folds.prefix)); });
      before.add(folds.total);
    };
    builder_.for_loop(index_constant(0), length, index_constant(strategy_.team.size), advance);
  }

  // Tiles.

  /// One side of the block's tile, which starts at `corner`. In shared memory, its elements are
  /// `stride` apart.
  struct Edge {
    Tiling::Side side;
    Value corner;
    std::int64_t stride;
  };

  void emit_tile(const Tiling& tiling) {
    Value rest = block_;
    const auto next_corner = [&](const Tiling::Side& side) {
      const std::int64_t tiles = ir::ceil_div(kernel_.extents[side.loop], side.length);
      return std::exchange(rest, rest / tiles) % tiles * side.length;
    };
    // An odd stride puts the elements of a column into different banks of shared memory.
    const Edge written{tiling.written, next_corner(tiling.written), tiling.read.length | 1};
    const Edge read{tiling.read, next_corner(tiling.read), 1};
    std::map<NodeId, Pointer> tiles;
    for (const NodeId id : tiling.loads) {
      tiles[id] =
          builder_.shared(written.side.length * written.stride * itemsize(kernel_.nodes[id].dtype));
    }
    within(unflatten(rest, strategy_.outer), [&] {
      sweep_tile(read, written, [&](Value slot) {
        for (const auto& [id, tile] : tiles) builder_.store(tile, slot, value(id));
      });
      builder_.barrier();
      sweep_tile(written, read, [&](Value slot) {
        for (const auto& [id, tile] : tiles) {
          define(id, builder_.load(tile, slot, kernel_.nodes[id].dtype));
        }
        write_roots();
      });
    });
  }

  /// How far into a sector this row of the tile starts.
  Value misalignment(const Edge& fast, const Edge& slow, Value row) {
    if (fast.side.sector == 1) return index_constant(0);
    const Value across = minimum(slow.corner + row, kernel_.extents[slow.side.loop] - 1);
    Value offset;
    within({scalar_counter(fast.side.loop, fast.corner), scalar_counter(slow.side.loop, across)},
           [&] { offset = index_value(fast.side.offset); });
    return offset & (fast.side.sector - 1);
  }

  /// Visits the tile's elements, with neighbouring threads along the edge `fast`. Threads idle
  /// before each run of elements that adjoin in memory, so that no two warps share a sector.
  void sweep_tile(const Edge& fast, const Edge& slow, const std::function<void(Value slot)>& body) {
    const std::int64_t length = fast.side.length, sector = fast.side.sector;
    const bool rows_adjoin = kernel_.stride_along(fast.side.offset, slow.side.loop) == length;
    const std::int64_t runs = rows_adjoin ? 1 : slow.side.length;
    const std::int64_t run = length * slow.side.length / runs;
    const std::int64_t pitch = ir::ceil_div(run + sector - 1, sector) * sector;
    const auto visit = [&](Value first) {
      const Value turn = first + thread_, row = turn / pitch;
      const Value in_run = turn % pitch - misalignment(fast, slow, row);
      const Value i = rows_adjoin ? in_run % length : in_run;
      const Value j = rows_adjoin ? in_run / length : row;
      const Counter along = scalar_counter(fast.side.loop, fast.corner + i);
      const Counter across = scalar_counter(slow.side.loop, slow.corner + j);
      const Value exists = (row < runs) & (in_run >= 0) & (in_run < run) &
                           (along.first <= along.range.high) & (across.first <= across.range.high);
      when(exists, {along, across}, [&] { body(i * fast.stride + j * slow.stride); });
    };
    builder_.for_loop(index_constant(0), index_constant(runs * pitch),
                      index_constant(strategy_.grid.threads), visit);
  }

  const GpuStrategy& strategy_;
  const Value block_, thread_;
  Team team_;
  std::map<Loops, std::vector<Trip>> kept_trips_;
  std::map<const Root*, ThreadTotal> totals_;
};

}  // namespace

Grid emit_gpu_kernel(Builder& builder, const Kernel& kernel, const std::string& name) {
  const GpuStrategy strategy = choose_gpu_strategy(kernel);
  const int threads = strategy.grid.threads;
  const auto emit_body = [&](const Function& function) {
    const StagingArea area(builder, strategy.staged,
                           {.rows = kernel.trips(set_of(strategy.outer)),
                            .rows_per_block = threads / strategy.team.size,
                            .threads = threads,
                            .index_type = strategy.index_type},
                           function.pointers);
    area.fetch_inputs();
    GpuKernelEmitter(builder, kernel, strategy, area.buffers()).emit();
    area.write_outputs();
    return Value{};
  };
  builder.function({.name = name,
                    .kind = FunctionKind::kGpuKernel,
                    .pointers = static_cast<int>(kernel.buffers.size()),
                    .threads = threads},
                   emit_body);
  return strategy.grid;
}

}  // namespace weft::lowering
