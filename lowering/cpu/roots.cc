// How a CPU's kernel stores its results, in each of a root's modes.
#include <utility>

#include "weft/ir/primitives.h"
#include "weft/lowering/cpu/emitter.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {

// All values come before any store, because a root may overwrite an input.
void CpuEmitter::write_roots(int depth) {
  std::vector<std::pair<const Root*, Value>> due;
  for (const Root& root : kernel_.roots) {
    const bool is_due = depth == thread_levels_ ? (root.loops & unbound_at(depth)) == 0
                                                : becomes_bound(root.loops, depth);
    if (is_due) due.emplace_back(&root, value(root.value));
  }
  for (const auto& [root, elements] : due) {
    if (root->accumulates()) {
      accumulate(*root, elements);
    } else if (root->updates()) {
      update_lane_by_lane(*root, elements);
    } else {
      write(root->slot, root->offset, root->is_running() ? add_running(*root, elements) : elements);
    }
  }
}

/// Several lanes may go to one element.
void CpuEmitter::update_lane_by_lane(const Root& root, Value updates) {
  const Value offsets = index_value(root.offset);
  for (int lane = 0; lane < lanes_in(root.loops); ++lane) {
    const auto own = [&](Value x) { return x.lanes == 1 ? x : lanes_of(x, lane, 1); };
    fold_into(buffers_[root.slot], own(offsets), *root.combiner, own(updates));
  }
}

// Accumulating roots.

// Each chunk has its own row of the root's buffer.
void CpuEmitter::start_accumulator(const Root& root, Value chunk) {
  const DType dtype = kernel_.nodes[root.value].dtype;
  const std::int64_t row_bytes = root.row_size * itemsize(dtype);
  buffers_[root.slot] = builder_.advance(buffers_[root.slot], chunk * row_bytes);

  Accumulator& accumulator = accumulators_[&root];
  const Level* vector = schedule_.find(Level::Kind::kVector);
  if (vector && !has_loop(kernel_.loops_in(root.offset), vector->loop)) {
    accumulator.lanes = schedule_.vector_length(vector->size, kernel_.extents[vector->loop]);
    accumulator.by_lane = builder_.stack(row_bytes * accumulator.lanes);
  }
  const int lanes = accumulator.lanes;
  const Pointer recent = accumulator.by_lane.value_or(buffers_[root.slot]);
  builder_.for_loop(zero(), builder_.index(root.row_size), builder_.index(1), [&](Value i) {
    builder_.store(recent, i * lanes, identity(*root.combiner, dtype, lanes));
  });
  if (!must_settle(kernel_, schedule_, root)) return;
  const RowSettler::Row row{.recent = recent,
                            .settled = room_for_totals(root, chunk * root.row_size, lanes),
                            .size = root.row_size * lanes,
                            .lanes = accumulator.by_lane ? lanes : schedule_.register_lanes};
  accumulator.settler.emplace(builder_, row, kMaxPlainTerms);
}

void CpuEmitter::accumulate(const Root& root, Value term) {
  const Accumulator& accumulator = accumulators_.at(&root);
  if (accumulator.by_lane) {
    return fold_into(*accumulator.by_lane, index_value(root.offset) * accumulator.lanes,
                     *root.combiner, splat(term, lanes_in(root.loops)));
  }
  const Value so_far = read(root.slot, root.offset, term.dtype);
  write(root.slot, root.offset, combine(*root.combiner, so_far, term));
}

/// The loops that a root folds over come first, so each trip of the last of them adds one row.
void CpuEmitter::count_accumulated_rows(int depth) {
  for (const auto& [root, accumulator] : accumulators_) {
    if (accumulator.settler && kernel_.loops_in(root->offset) == unbound_at(depth))
      accumulator.settler->count_trip();
  }
}

void CpuEmitter::finish_accumulator(const Root& root) {
  const auto& [by_lane, lanes, settler] = accumulators_.at(&root);
  if (settler) settler->finish();
  if (!by_lane) return;
  builder_.for_loop(zero(), builder_.index(root.row_size), builder_.index(1),
                    [&, totals = *by_lane](Value i) {
                      const Value vector =
                          builder_.load(totals, i * lanes, kernel_.nodes[root.value].dtype, lanes);
                      builder_.store(buffers_[root.slot], i, fold_lanes(*root.combiner, vector));
                    });
}

/// A row of f64, on the stack or else from element `first` of the root's buffer for them.
Pointer CpuEmitter::room_for_totals(const Root& root, Value first, int width) {
  if (!root.totals_slot) return builder_.stack(root.row_size * width * itemsize(f64));
  return builder_.advance(buffers_[*root.totals_slot], first * itemsize(f64));
}

// Running sums. Every one of them is a result, so they are kept in f64.

void CpuEmitter::start_running_sums(const Root& root) {
  const RunningRow row(kernel_, schedule_, root);
  const Value first = index_value(row.outer_offset) / kernel_.trips(kernel_.ordered);
  running_sums_ = room_for_totals(root, first, row.width);
  for_each_vector(builder_, root.row_size * row.width, schedule_.register_lanes,
                  [&](Value offset, int lanes) {
                    builder_.store(running_sums_, offset, identity(ir::kAdd, f64, lanes));
                  });
}

Value CpuEmitter::add_running(const Root& root, Value term) {
  const RunningRow row(kernel_, schedule_, root);
  const Value wide = cast(splat(term, lanes_in(root.loops)), f64);
  if (row.width == 1) {
    const Value sums = load(running_sums_, row.inner_offset, f64) + wide;
    store(running_sums_, row.inner_offset, sums);
    return cast(sums, f32);
  }
  const Value first = index_value(row.inner_offset * row.width);
  const Value sums = builder_.load(running_sums_, first, f64, wide.lanes) + wide;
  builder_.store(running_sums_, first, sums);
  return cast(sums, f32);
}

}  // namespace weft::lowering
