#include "weft/lowering/passes/widen_scatters.h"

#include <algorithm>
#include <optional>

#include "weft/base/lists.h"
#include "weft/ir/passes/in_place.h"
#include "weft/lowering/passes/collisions.h"
#include "weft/lowering/passes/feeders.h"
#include "weft/lowering/target.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

using ir::Rewriter, ir::Vars;

// Costs are in converted elements.

std::int64_t cost_of_copy(const Cells& cells) {
  return (cells.place_count() + cells.count()) * cells.width();
}

std::int64_t cost_of_merging(const Cells& cells) {
  constexpr std::int64_t kPasses = 4;
  return cells.count() * (kPasses * cells.width() + kSortingCost);
}

/// The order of the updates' axes in which each cell is contiguous.
Dims cells_first(const ir::Windows& windows, int rank) {
  const int batch_rank = rank - windows.window.size();
  Dims front = Dims::range(0, batch_rank), back;
  for (int axis = 0; axis < windows.window.size(); ++axis) {
    (ir::contains(windows.axes, axis) ? front : back).push_back(batch_rank + axis);
  }
  return ir::join(front, back);
}

/// Updates with the same effect, in which the first cell for each place holds all that goes there,
/// and the others change nothing.
ir::Var merged_updates(Rewriter& rewriter, const ir::Op& op, const Cells& cells, ir::Var updates,
                       DType wide) {
  const auto [dtype, shape] = rewriter.type(updates);
  const Dims order = cells_first(op.as<ir::Windows>(), shape.size());
  const ir::Var rows = rewriter.reshape(rewriter.transpose(rewriter.convert(updates, wide), order),
                                        {cells.count(), 1, cells.width()});
  const ir::Var neutral = rewriter.filled({wide, {cells.count(), cells.width()}},
                                          ir::neutral_update(*op.primitive()->combiner, wide));
  const ir::Var totals =
      rewriter.add(op.with(ir::Windows{.axes = {0}, .window = {1, cells.width()}, .clamp = true}),
                   {neutral, rows, cells.first_in_same_place(rewriter)});
  return rewriter.transpose(
      rewriter.reshape(rewriter.convert(totals, dtype), ir::pick(shape, order)),
      ir::inverse_permutation(order));
}

bool is_worth_counting(const Cells& cells, const Target& target) {
  const bool must_be_crowded = cells.count() > cells.place_count() * kMaxPlainUpdates;
  const std::int64_t cost = cells.count() * kCountingCost + target.cost_of_reading_back;
  return !must_be_crowded && cost < std::min(cost_of_copy(cells), cost_of_merging(cells));
}

/// Widens the scatters of one program.
class Widener {
 public:
  Widener(const ir::Program& program, const Target& target) : program_(program), target_(target) {}

  Vars operator()(Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
    if (!is_accumulating_scatter(op) || rewriter.type(inputs[0]).dtype != f32 ||
        most_collisions(rewriter, op.as<ir::Windows>(), inputs) <= kMaxPlainUpdates) {
      const auto widen = [&](const ir::Program& body) { return widen_scatters(body, target_); };
      return rewriter.add_all(ir::map_programs(op, widen), inputs);
    }
    const Cells cells(rewriter, op.as<ir::Windows>(), inputs);
    if (!is_worth_counting(cells, target_)) return {scatter_wider(rewriter, op, inputs, f64)};
    return widen_if_crowded(rewriter, cells.most_in_one_place(rewriter));
  }

 private:
  /// Each branch computes the scatter's operands itself, so that they still fuse with it.
  Vars widen_if_crowded(Rewriter& rewriter, ir::Var collisions) {
    const ir::Equation& scatter = rewriter.old_equation();
    if (!feeders_) feeders_.emplace(program_);
    const Feeders::Feed feed = feeders_->of(scatter);
    const auto branch = [&](bool is_wide) {
      Rewriter body;
      body.set_location(scatter.location);
      const Vars operands = body.call(feed.program, body.add_inputs(feed.program.input_types()));
      const ir::Var result =
          is_wide ? scatter_wider(body, scatter.op, operands, f64) : body.add(scatter.op, operands);
      return std::move(body).finish({result});
    };
    const ir::Var limit =
        rewriter.filled(rewriter.type(collisions), ir::Scalar::of(kMaxPlainUpdates));
    const ir::Var choice = rewriter.convert(rewriter.add(ir::kLess, {limit, collisions}), i32);
    return rewriter.add_all(ir::Op(ir::kCond).with_programs({branch(false), branch(true)}),
                            detail::joined(Vars{choice}, rewriter.renamed(feed.sources)));
  }

  const ir::Program& program_;
  const Target& target_;
  std::optional<Feeders> feeders_;
};

}  // namespace

bool is_accumulating_scatter(const ir::Op& op) {
  return op.is(ir::kScatterAdd) || op.is(ir::kScatterMul);
}

ir::Var scatter_into_wider_copy(Rewriter& rewriter, const ir::Op& op, Vars inputs, DType wide) {
  const DType dtype = rewriter.type(inputs[0]).dtype;
  for (const int i : {0, 1}) inputs[i] = rewriter.convert(inputs[i], wide);
  return rewriter.convert(rewriter.add(op, inputs), dtype);
}

ir::Var scatter_wider(Rewriter& rewriter, const ir::Op& op, const Vars& inputs, DType wide) {
  const Cells cells(rewriter, op.as<ir::Windows>(), inputs);
  if (cost_of_copy(cells) <= cost_of_merging(cells)) {
    return scatter_into_wider_copy(rewriter, op, inputs, wide);
  }
  Vars operands = inputs;
  operands[1] = merged_updates(rewriter, op, cells, inputs[1], wide);
  return rewriter.add(op, operands);
}

ir::Program widen_scatters(const ir::Program& program, const Target& target) {
  Widener widener(program, target);
  return ir::replace_own_equations(program, std::ref(widener));
}

}  // namespace weft::lowering
