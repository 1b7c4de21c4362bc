// The folds of a CPU's kernel. Their totals are stack slots, which LLVM turns into registers.
//
// A fold that varies along the vector loop is done by each lane for itself. Any other vectorises
// its own last loop, and at the end folds the lanes into one number.
#include "weft/ir/primitives.h"
#include "weft/lowering/cpu/emitter.h"

namespace weft::lowering {

Value CpuEmitter::emit_fold(NodeId id) {
  const Node& fold = kernel_.nodes[id];
  const int outer_lanes = lanes_in(fold.depends);
  const Totals totals = start_totals(fold, outer_lanes, 1);
  const std::vector<Staged> kept = start_kept_rows(fold, outer_lanes);
  for_each_term(totals, 0, [&] {
    if (totals.shared_loop != kNoLoop) prefetch_in(id, totals.shared_loop);
    for (const Staged& row : kept)
      keep_entry(row, lanes_in(fold.depends | set_of(fold.folded_loops())));
    add_term(totals, 0);
  });
  for (const Staged& row : kept) use(row);
  return total_of(totals, 0);
}

// Each trip computes once what the copies have in common.
void CpuEmitter::fold_side_by_side(NodeId id, LoopId unrolled, std::vector<Region>& copies) {
  const Node& fold = kernel_.nodes[id];
  const LoopSet own_loops = set_of(fold.folded_loops());
  for (Region& copy : copies) revisit(copy, [&] { hoist(fold.operands, own_loops); });
  const Totals totals =
      start_totals(fold, lanes_in(fold.depends & ~set_of(unrolled)), copies.size());
  for_each_term(totals, set_of(unrolled), [&] {
    hoist(fold.operands, set_of(unrolled));
    for (std::size_t i = 0; i < copies.size(); ++i) {
      // What is emitted here is gone after the trip, so it must not stay in the copy's own region.
      Region in_trip{.counters = copies[i].counters, .values = copies[i].values};
      std::erase_if(in_trip.values, [&](const auto& known) {
        return (kernel_.nodes[known.first].depends & own_loops) != 0;
      });
      revisit(in_trip, [&] { add_term(totals, i); });
    }
  });
  for (std::size_t i = 0; i < copies.size(); ++i)
    revisit(copies[i], [&] { define(id, total_of(totals, i)); });
}

CpuEmitter::Totals CpuEmitter::start_totals(const Node& fold, int outer_lanes, std::size_t copies) {
  Totals totals{fold, kNoLoop, outer_lanes};
  if (outer_lanes == 1) {
    const LoopId loop = totals.shared_loop = fold.folded_loops().back();
    totals.lanes = schedule_.vector_length(schedule_.lanes[loop], kernel_.extents[loop]);
  }
  totals.settling = settling_of(kernel_, schedule_, fold, totals.shared_loop);
  const auto slot_of = [&](DType dtype) {
    return builder_.stack(std::int64_t{totals.lanes} * itemsize(dtype));
  };
  std::vector<RowSettler::Row> long_sums;
  while (totals.slots.size() < copies) {
    const Pointer slot = totals.slots.emplace_back(slot_of(fold.dtype));
    builder_.store(slot, zero(), identity(*fold.as<Fold>()->combiner, fold.dtype, totals.lanes));
    if (totals.settling) long_sums.push_back({slot, slot_of(f64), totals.lanes, totals.lanes});
  }
  if (totals.settling) totals.settler.emplace(builder_, long_sums, totals.settling->period);
  return totals;
}

void CpuEmitter::for_each_term(const Totals& totals, LoopSet unbound, const Body& body) {
  const auto emit_own_loop = [&](LoopId loop, const Body& inner) {
    const auto trip = [&] {
      inner();
      if (totals.settling && totals.settler && loop == totals.settling->loop)
        totals.settler->count_trip();
    };
    loop == totals.shared_loop ? vector_loop(loop, schedule_.lanes[loop], {}, trip)
                               : scalar_loop(loop, trip);
  };
  nest_around(totals.fold.operands[0], totals.fold.folded_loops(), emit_own_loop, body, unbound);
  if (totals.settler) totals.settler->finish();
}

void CpuEmitter::add_term(const Totals& totals, std::size_t copy) {
  const Node& node = totals.fold;
  const Fold& fold = *node.as<Fold>();
  const Pointer slot = totals.slots[copy];
  const int lanes = lanes_in(node.depends | set_of(fold.loops));
  fold_into(slot, zero(), *fold.combiner, splat(value(node.operands[0]), lanes));
}

Value CpuEmitter::total_of(const Totals& totals, std::size_t copy) {
  const Value by_lane = builder_.load(totals.slots[copy], zero(), totals.fold.dtype, totals.lanes);
  return totals.shared_loop == kNoLoop ? by_lane
                                       : fold_lanes(*totals.fold.as<Fold>()->combiner, by_lane);
}

Value CpuEmitter::identity(const ir::Primitive& combiner, DType dtype, int lanes) {
  return splat(builder_.constant(ir::identity_of(combiner, dtype)), lanes);
}

void CpuEmitter::fold_into(Pointer slot, Value offset, const ir::Primitive& combiner, Value term) {
  const Value so_far = builder_.load(slot, offset, term.dtype, term.lanes);
  builder_.store(slot, offset, combine(combiner, so_far, term));
}

Value CpuEmitter::fold_lanes(const ir::Primitive& combiner, Value vector) {
  if (vector.lanes == 1) return vector;
  const int half = vector.lanes / 2;
  const Value folded = fold_lanes(
      combiner, combine(combiner, lanes_of(vector, 0, half), lanes_of(vector, half, half)));
  if (vector.lanes % 2 == 0) return folded;
  return combine(combiner, folded, lanes_of(vector, vector.lanes - 1, 1));
}

}  // namespace weft::lowering
