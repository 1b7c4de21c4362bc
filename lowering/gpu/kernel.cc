// Which trips of a kernel's loops each thread of a GPU takes, and how it stores their results.
#include "weft/lowering/gpu/kernel.h"

#include <optional>
#include <utility>

#include "weft/ir/dims.h"
#include "weft/lowering/gpu/atomic.h"
#include "weft/lowering/gpu/emitter.h"

namespace weft::lowering {

GpuEmitter::GpuEmitter(Builder& builder, const Kernel& kernel, const Schedule& schedule,
                       const GridLayout& layout, std::vector<Pointer> buffers,
                       std::optional<Value> block)
    : GraphEmitter(builder, kernel, std::move(buffers), layout.index_type),
      schedule_(schedule),
      layout_(layout),
      block_(cast(block ? *block : builder.block_index(), index_type_)),
      thread_(cast(builder.thread_index(), index_type_)),
      team_(schedule.team, thread_, layout.grid.threads) {}

void GpuEmitter::emit() {
  if (!schedule_.is_parallel)
    return emit_serial_loops(schedule_.loops_of(Level::Kind::kSerial), nullptr);
  for (const Root& root : kernel_.roots) {
    if (!root.accumulates()) continue;
    totals_.try_emplace(&root, *root.combiner,
                        identity(*root.combiner, kernel_.nodes[root.value].dtype),
                        shared_trips(layout_.inner));
  }
  if (layout_.has_tiles) {
    emit_tile();
  } else if (layout_.copies > 1) {
    emit_copies(block_ * layout_.grid.threads + thread_);
  } else {
    const Value team = block_ * teams_per_block() + team_.number();
    with_staged_rows([&] { emit_row(team); });
    emit_tail(team);
  }
  store_block_totals();
}

/// The most trips that one member makes where the team shares these loops.
std::int64_t GpuEmitter::shared_trips(const Loops& loops) const {
  return ir::ceil_div(vectors_in(loops, lanes_for(loops)), schedule_.team.size);
}

/// The counters of flattened loops, at the start of one of their vectors.
std::vector<Counter> GpuEmitter::counters_at(Value vector, const Loops& loops, int lanes) {
  std::vector<Counter> counters = unflatten(vector * lanes, loops);
  for (Counter& each : counters) each.lanes = each.loop == loops.back() ? lanes : 1;
  return counters;
}

void GpuEmitter::when(Value condition, std::vector<Counter> counters, const Body& body) {
  builder_.if_then(condition, [&] { within(std::move(counters), body); });
}

void GpuEmitter::emit_row(Value team) {
  const std::int64_t columns = layout_.columns, padded = layout_.padded_columns;
  const std::int64_t rows = vectors_in(layout_.outer, layout_.outer_lanes);
  Value row = team;
  if (padded > columns) {
    row = select(team % padded < columns, team / padded * columns + team % padded, rows);
  }
  const Value has_work = row < rows;
  if (kernel_.ordered != 0 || !schedule_.team_folds.empty()) {
    // An idle team joins its neighbour, whose memory the warp is loading anyway.
    const Value nearest = team / padded * columns + minimum(team % padded, columns - 1);
    row = minimum(padded > columns ? nearest : team, rows - 1);
  }
  within(counters_at(row, layout_.outer, layout_.outer_lanes), [&] {
    use_staged_rows(row);
    if (kernel_.ordered != 0) return emit_running_fold(kernel_.roots[0], has_work);
    for (const NodeId id : schedule_.team_folds) define(id, fold_in_team(kernel_.nodes[id]));
    when(has_work, {}, [&] { write_row(); });
  });
}

/// The elements that fill no vector.
void GpuEmitter::emit_tail(Value team) {
  if (layout_.outer.empty()) return;
  const LoopId loop = layout_.outer.back();
  const std::int64_t vectors = layout_.columns, left = kernel_.extents[loop] % layout_.outer_lanes;
  if (left == 0) return;
  const Value element = team + vectors * (layout_.outer_lanes - 1);
  when((team >= vectors) & (team < vectors + left), {scalar_counter(loop, element)},
       [&] { write_roots(); });
}

/// With 4 copies of a loop of 10 trips, thread 0 takes 0, 3, 6 and 9, and thread 1 takes 1, 4
/// and 7.
void GpuEmitter::emit_copies(Value thread) {
  const LoopId cut = layout_.outer[0];
  const std::int64_t extent = kernel_.extents[cut], copies = layout_.copies;
  const std::int64_t length = ir::ceil_div(extent, copies);
  std::vector<Counter> others = unflatten(thread, layout_.outer);
  const Value first = others.back().first;
  others.pop_back();
  const auto all_at_once = [&] {
    std::vector<Region> trips;
    for (int copy = 0; copy < copies; ++copy) {
      trips.push_back({{scalar_counter(cut, first + copy * length)}});
      revisit(trips.back(), [&] { compute_roots(); });
    }
    for (Region& trip : trips) revisit(trip, [&] { write_roots(); });
  };
  const auto one_by_one = [&] {
    builder_.for_loop(first, index_constant(extent), index_constant(length),
                      [&](Value i) { within({scalar_counter(cut, i)}, [&] { write_roots(); }); });
  };
  when(first < length, std::move(others), [&] {
    for (const Root& root : kernel_.roots) hoist(root.children(), set_of(cut));
    if (extent % copies == 0) return all_at_once();
    builder_.if_then(first < extent - (copies - 1) * length, all_at_once, one_by_one);
  });
}

void GpuEmitter::write_row() {
  const Loops& inner = layout_.inner;
  if (inner.empty()) return when(team_.member() == 0, {}, [&] { write_roots(); });
  for (const Root& root : kernel_.roots) hoist(root.children(), set_of(inner));
  if (!keeps_values(inner)) return share_loop(inner, [&] { write_roots(); });
  for (Trip& trip : kept_trips(inner)) {
    builder_.if_then(trip.has_work, [&] { revisit(trip.region, [&] { write_roots(); }); });
  }
}

void GpuEmitter::compute_roots() {
  for (const Root& root : kernel_.roots) value(root.value);
}

/// All values come before any store, because a root may overwrite an input.
void GpuEmitter::write_roots() {
  compute_roots();
  for (const Root& root : kernel_.roots) {
    if (root.accumulates()) {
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
      if (!root.updates()) return write(root.slot, root.offset, value(root.value));
      emit_atomic_update(*root.combiner, buffers_[root.slot], index_value(root.offset),
                         value(root.value));
    });
  }
}

/// The members of the team take turns at the vectors of these loops.
void GpuEmitter::share_loop(const Loops& loops, const Body& body) {
  const int lanes = lanes_for(loops);
  builder_.for_loop(team_.member(), index_constant(vectors_in(loops, lanes)),
                    index_constant(schedule_.team.size),
                    [&](Value vector) { within(counters_at(vector, loops, lanes), body); });
}

// A kernel inside a loop that one thread runs.

void GpuEmitter::emit_serial_loops(std::span<const LoopId> loops, const ThreadTotal* running) {
  if (loops.empty()) return write_roots_alone(running);
  for (const Root& root : kernel_.roots) hoist(root.children(), set_of(loops));
  std::optional<ThreadTotal> total;
  if (const Root& root = kernel_.roots[0];
      root.is_running() && has_loop(kernel_.ordered, loops[0])) {
    running =
        &total.emplace(*root.combiner, identity(*root.combiner, kernel_.nodes[root.value].dtype),
                       kernel_.trips(kernel_.ordered));
  }
  scalar_loop(loops[0], [&] { emit_serial_loops(loops.subspan(1), running); });
}

void GpuEmitter::write_roots_alone(const ThreadTotal* running) {
  compute_roots();
  for (const Root& root : kernel_.roots) {
    Value result = value(root.value);
    if (root.updates())
      result = combine(*root.combiner, read(root.slot, root.offset, result.dtype), result);
    if (running) running->add(result);
    write(root.slot, root.offset, running ? running->value() : result);
  }
}

Grid emit_gpu_kernel(Builder& builder, const Launch& launch, const KernelHead& head) {
  const GridLayout layout(launch.kernel, launch.schedule);
  head.define(builder, layout.grid, [&](const std::vector<Pointer>& pointers) {
    GpuEmitter(builder, launch.kernel, launch.schedule, layout, pointers).emit();
  });
  return layout.grid;
}

}  // namespace weft::lowering
