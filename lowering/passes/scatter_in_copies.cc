#include "weft/lowering/passes/scatter_in_copies.h"

#include <optional>

#include "weft/ir/dims.h"
#include "weft/ir/limits.h"
#include "weft/ir/passes/in_place.h"
#include "weft/lowering/passes/collisions.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

using ir::Rewriter, ir::Var, ir::Vars;

std::int64_t choose_copies(const Rewriter& rewriter, const ir::Windows& windows,
                           const Vars& inputs) {
  constexpr std::int64_t kMaxCopies = 16;
  const ir::Type array = rewriter.type(inputs[0]), updates = rewriter.type(inputs[1]);
  const std::int64_t width = ir::product(windows.window), count = updates.size() / width;
  // A batch of scatters has threads already.
  if (count < kMinUpdatesInCopies || width > kMaxWidthInCopies ||
      updates.rank() + 3 > ir::kMaxRank || most_collisions(rewriter, windows, inputs) < count) {
    return 1;
  }
  std::int64_t copies = kMaxCopies;
  while (copies > 1 && (updates.shape[0] % copies > updates.shape[0] / kMaxCopies ||
                        updates.size() < copies * kMinUpdatesForCopiedRow * array.size())) {
    copies /= 2;
  }
  return copies;
}

/// Tiny copies lie this many times their size apart, so that they share no line of the cache.
std::int64_t spacing_for(const ir::Type& array) {
  constexpr std::int64_t kGapBytes = 128, kTinyBytes = 4096;
  return array.bytes() < kTinyBytes ? 1 + ir::ceil_div(kGapBytes, array.bytes()) : 1;
}

Var add_in_copies(Rewriter& rewriter, const ir::Op& op, const Vars& inputs, std::int64_t copies) {
  const auto& [axes, window, clamp] = op.as<ir::Windows>();
  const ir::Primitive& combiner = *op.primitive()->combiner;
  const ir::Type array = rewriter.type(inputs[0]);
  const Shape updates = rewriter.type(inputs[1]).shape;
  const Shape batch = ir::subrange(updates, 0, updates.size() - array.rank());
  const Shape in_shares = ir::join({copies, batch[0] / copies}, ir::drop(batch, {0}));

  // The copies have two more axes, whose indices are the share of the updates and 0.
  ir::Windows windows{{0, 1}, ir::join({1, 1}, window), clamp};
  Vars operands = {
      rewriter.filled({array.dtype, ir::join({copies, spacing_for(array)}, array.shape)},
                      ir::neutral_update(combiner, array.dtype)),
      rewriter.reshape(inputs[1], ir::join(in_shares, windows.window)),
      rewriter.add(ir::kIota({i32, in_shares, 0}), {}), rewriter.constant({i32, 0})};
  for (int i = 0; i < axes.size(); ++i) {
    windows.axes.push_back(axes[i] + 2);
    operands.push_back(
        rewriter.reshape(rewriter.add(ir::kBroadcast({batch}), {inputs[2 + i]}), in_shares));
  }
  const Var all = rewriter.slice_axis(rewriter.add(op.with(windows), operands), 1, 0, 1);
  // A reduction would start from 0, which changes a -0.
  Var total = inputs[0];
  for (std::int64_t copy = 0; copy < copies; ++copy) {
    total = rewriter.add(
        combiner, {total, rewriter.reshape(rewriter.slice_axis(all, 0, copy, 1), array.shape)});
  }
  return total;
}

/// A scatter's operands for a range of the first axis of its updates.
Vars some_updates(Rewriter& rewriter, Vars inputs, std::int64_t first, std::int64_t count) {
  const Shape updates = rewriter.type(inputs[1]).shape;
  const Shape batch = ir::subrange(updates, 0, updates.size() - rewriter.type(inputs[0]).rank());
  for (std::size_t i = 1; i < inputs.size(); ++i) {
    const Var whole = i == 1 ? inputs[i] : rewriter.add(ir::kBroadcast({batch}), {inputs[i]});
    inputs[i] = rewriter.slice_axis(whole, 0, first, count);
  }
  return inputs;
}

std::optional<Vars> try_copies(Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
  if (!ir::is_scatter(op) || !op.primitive()->combiner) return std::nullopt;
  const std::int64_t copies = choose_copies(rewriter, op.as<ir::Windows>(), inputs);
  if (copies == 1) return std::nullopt;
  const std::int64_t count = rewriter.type(inputs[1]).shape[0], rest = count % copies;
  Vars operands = some_updates(rewriter, inputs, 0, count - rest);
  const Var most = add_in_copies(rewriter, op, operands, copies);
  if (rest == 0) return Vars{most};
  operands = some_updates(rewriter, inputs, count - rest, rest);
  operands[0] = most;
  return rewriter.add_all(op, operands);
}

}  // namespace

ir::Program scatter_in_copies(const ir::Program& program) {
  return ir::replace_equations(program, try_copies);
}

}  // namespace weft::lowering
