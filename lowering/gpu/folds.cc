// The folds of a GPU's kernel: by one thread, by a team, or by a whole block.
#include "weft/ir/primitives.h"
#include "weft/lowering/gpu/emitter.h"

namespace weft::lowering {

using Values = Builder::Values;

Value GpuEmitter::identity(const ir::Primitive& combiner, DType dtype, int lanes) {
  return splat(builder_.constant(ir::identity_of(combiner, dtype)), lanes);
}

/// An accumulating root has one element for each block, which a later kernel folds.
void GpuEmitter::store_block_totals() {
  const int threads = layout_.grid.threads;
  Team whole_block({.size = threads}, thread_, threads);
  for (const auto& [root, own] : totals_) {
    const Value total = whole_block.fold(*root->combiner, own.value()).total;
    builder_.if_then(thread_ == 0, [&] { builder_.store(buffers_[root->slot], block_, total); });
  }
}

/// Each thread folds its share of the terms, and then the team folds the threads' totals.
Value GpuEmitter::fold_in_team(const Node& node) {
  const NodeId term = node.operands[0];
  const Loops& loops = node.as<Fold>()->loops;
  const ir::Primitive& combiner = *node.as<Fold>()->combiner;
  const int columns = lanes_in(node.depends);
  const Value nothing = identity(combiner, node.dtype, columns * lanes_for(loops));
  hoist({&term, 1}, set_of(loops));
  Value own = nothing;
  if (keeps_values(loops)) {
    for (Trip& trip : kept_trips(loops)) {
      revisit(trip.region,
              [&] { own = combine(combiner, own, select(trip.has_work, value(term), nothing)); });
    }
  } else {
    const ThreadTotal total(combiner, nothing, shared_trips(loops));
    share_loop(loops, [&] { total.add(value(term)); });
    own = total.value();
  }

  if (columns == 1) own = fold_lanes(combiner, own);
  Values totals(columns);
  for (int i = 0; i < columns; ++i) totals[i] = team_.fold(combiner, lanes_of(own, i, 1)).total;
  return join_lanes(totals);
}

/// A fold that one thread does alone.
Value GpuEmitter::emit_fold(NodeId id) {
  const Node& node = kernel_.nodes[id];
  const NodeId term = node.operands[0];
  const Loops& loops = node.as<Fold>()->loops;
  const ir::Primitive& combiner = *node.as<Fold>()->combiner;
  const ThreadTotal total(combiner, identity(combiner, node.dtype, lanes_in(node.depends)),
                          kernel_.trips(set_of(loops)));
  nest_around(
      term, loops, [&](LoopId loop, const Body& body) { scalar_loop(loop, body); },
      [&] { total.add(value(term)); });
  return total.value();
}

/// The team moves along its row with an element for each member, and carries the total.
void GpuEmitter::emit_running_fold(const Root& root, Value has_row) {
  const ir::Primitive& combiner = *root.combiner;
  const LoopId loop = layout_.inner[0];
  const Value nothing = identity(combiner, kernel_.nodes[root.value].dtype);
  const Value length = index_constant(kernel_.extents[loop]);
  hoist(root.children(), set_of(loop));
  const ThreadTotal before(combiner, nothing, shared_trips(layout_.inner));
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
    when(has_work, {at}, [&] { write(root.slot, root.offset, before.with(folds.prefix)); });
    before.add(folds.total);
  };
  builder_.for_loop(index_constant(0), length, index_constant(schedule_.team.size), advance);
}

}  // namespace weft::lowering
