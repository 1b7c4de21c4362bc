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
  const Totals totals = start_totals(fold, outer_lanes);
  const std::vector<Staged> kept = start_kept_rows(fold, outer_lanes);
  for_each_term(totals, [&] {
    if (totals.shared_loop != kNoLoop) prefetch_in(id, totals.shared_loop);
    for (const Staged& row : kept)
      keep_entry(row, lanes_in(fold.depends | set_of(fold.folded_loops())));
    add_term(totals);
  });
  for (const Staged& row : kept) use(row);
  const Value by_lane = builder_.load(totals.slot, zero(), fold.dtype, totals.lanes);
  return totals.shared_loop == kNoLoop ? by_lane : fold_lanes(*fold.as<Fold>()->combiner, by_lane);
}

CpuEmitter::Totals CpuEmitter::start_totals(const Node& fold, int outer_lanes) {
  Totals totals{fold, kNoLoop, outer_lanes};
  if (outer_lanes == 1) {
    const LoopId loop = totals.shared_loop = fold.folded_loops().back();
    totals.lanes = schedule_.vector_length(schedule_.lanes[loop], kernel_.extents[loop]);
  }
  const auto slot_of = [&](DType dtype) {
    return builder_.stack(std::int64_t{totals.lanes} * itemsize(dtype));
  };
  totals.slot = slot_of(fold.dtype);
  builder_.store(totals.slot, zero(),
                 identity(*fold.as<Fold>()->combiner, fold.dtype, totals.lanes));
  totals.settling = settling_of(kernel_, schedule_, fold, totals.shared_loop);
  if (totals.settling) {
    totals.settler.emplace(builder_,
                           RowSettler::Row{totals.slot, slot_of(f64), totals.lanes, totals.lanes},
                           totals.settling->period);
  }
  return totals;
}

void CpuEmitter::for_each_term(const Totals& totals, const Body& body) {
  const auto emit_own_loop = [&](LoopId loop, const Body& inner) {
    const auto trip = [&] {
      inner();
      if (totals.settling && totals.settler && loop == totals.settling->loop)
        totals.settler->count_trip();
    };
    loop == totals.shared_loop ? vector_loop(loop, schedule_.lanes[loop], {}, trip)
                               : scalar_loop(loop, trip);
  };
  nest_around(totals.fold.operands[0], totals.fold.folded_loops(), emit_own_loop, body);
  if (totals.settler) totals.settler->finish();
}

// A fused multiplication takes longer to reach the total, which only several registers hide.
void CpuEmitter::add_term(const Totals& totals) {
  const Node &node = totals.fold, &term = kernel_.nodes[node.operands[0]];
  const Fold& fold = *node.as<Fold>();
  const int lanes = lanes_in(node.depends | set_of(fold.loops));
  const bool fuses = term.is<Apply>() && term.as<Apply>()->may_contract &&
                     builder_.target().has_fma && totals.lanes >= 4 * schedule_.register_lanes;
  if (!fuses)
    return fold_into(totals.slot, zero(), *fold.combiner, splat(value(node.operands[0]), lanes));
  const Value a = value(term.operands[0]), b = value(term.operands[1]);
  builder_.store(totals.slot, zero(),
                 fma(a, b, builder_.load(totals.slot, zero(), node.dtype, lanes)));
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
