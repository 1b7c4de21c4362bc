// Chooses a chain's rows, and how many tasks share them.
#include <algorithm>
#include <utility>

#include "weft/ir/dims.h"
#include "weft/lowering/passes/lower_dots.h"
#include "weft/lowering/thresholds.h"
#include "weft/lowering/tiling/chains.h"
#include "weft/lowering/tiling/limits.h"
#include "weft/lowering/tiling/row_tasks.h"

namespace weft::lowering {
namespace {

/// Lanes along the batch of a large product would leave it nothing to keep in registers.
bool is_batch_of_product(const LabelledProgram& chain, const ir::Equation& equation,
                         std::int64_t label) {
  if (!equation.op.is(ir::kDot)) return false;
  const auto has_label = [&](ir::Var var) { return chain.axis_in(var, label) >= 0; };
  const ir::Type &lhs = chain.program.type(equation.inputs[0]),
                 &rhs = chain.program.type(equation.inputs[1]);
  return std::ranges::all_of(detail::joined(equation.inputs, equation.outputs), has_label) &&
         is_large_matmul({equation.op.as<ir::Dot>(), lhs.shape, rhs.shape}, lhs.dtype);
}

/// The bytes of the results that are folded over this axis, if it can be the rows. For that each
/// result must have it or be folded over it, and nothing may wait for such a fold.
std::optional<std::int64_t> folded_bytes(const LabelledProgram& chain, InputAxis rows) {
  if (chain.extent_of(rows) < kBlockRows || !chain.can_cut(rows)) return std::nullopt;
  const std::int64_t label = chain.label_of(rows);
  detail::Mask is_partial(chain.program.var_count());
  for (const ir::Equation& equation : chain.program.equations()) {
    if (std::ranges::any_of(equation.inputs,
                            [&](ir::Var input) -> bool { return is_partial[input]; }) ||
        is_batch_of_product(chain, equation, label)) {
      return std::nullopt;
    }
    is_partial[equation.outputs[0]] = chain.folds(equation, label);
  }
  std::int64_t bytes = 0;
  for (const ir::Var output : chain.program.outputs()) {
    if (!is_partial[output] && chain.axis_in(output, label) < 0) return std::nullopt;
    if (is_partial[output]) bytes += chain.program.type(output).bytes();
  }
  return bytes;
}

bool passes_to_all_results(const LabelledProgram& chain, InputAxis axis) {
  const std::int64_t label = chain.label_of(axis);
  return chain.can_cut(axis) &&
         std::ranges::none_of(
             chain.program.equations(),
             [&](const ir::Equation& equation) { return chain.folds(equation, label); }) &&
         std::ranges::all_of(chain.program.outputs(),
                             [&](ir::Var output) { return chain.axis_in(output, label) >= 0; });
}

std::vector<InputAxis> choose_batch(const LabelledProgram& chain, InputAxis rows) {
  std::vector<InputAxis> batch;
  std::int64_t block_bytes = chain.widest().bytes() / chain.extent_of(rows) * kBlockRows;
  for (const InputAxis axis : chain.widest_axes()) {
    if (chain.label_of(axis) == chain.label_of(rows) || !passes_to_all_results(chain, axis) ||
        block_bytes / chain.extent_of(axis) < kTileBytes / 2) {
      continue;
    }
    batch.push_back(axis);
    block_bytes /= chain.extent_of(axis);
  }
  return batch;
}

/// More tasks keep more threads busy, but each has totals of its own to write and to add up. So a
/// chain gets as many as it takes to fill a large machine only if that is cheap.
std::int64_t wanted_chunks(std::int64_t batch, std::int64_t wide_bytes, std::int64_t total_bytes) {
  const auto affordable = [&](std::int64_t tasks, std::int64_t share) {
    return std::min(ir::ceil_div(tasks, batch),
                    wide_bytes / share / std::max<std::int64_t>(total_bytes, 1));
  };
  return std::max({affordable(16, 8), affordable(64, 64), ir::ceil_div(kMinLargeTrips, batch)});
}

/// Near the wanted number, the one that leaves the fewest blocks over.
std::int64_t choose_chunks(std::int64_t blocks, std::int64_t wanted, std::int64_t fewest) {
  std::int64_t best = std::min(blocks, wanted);
  for (std::int64_t chunks = std::max(wanted / 2 + 1, fewest);
       chunks <= std::min(blocks, wanted * 3 / 2); ++chunks) {
    const auto rank = [&](std::int64_t some) {
      return std::pair(blocks % some, std::abs(some - wanted));
    };
    if (rank(chunks) < rank(best)) best = chunks;
  }
  return best;
}

}  // namespace

std::optional<RowTasks> plan_row_tasks(const ir::Program& chain) {
  const LabelledProgram labelled(chain);
  std::optional<InputAxis> rows;
  std::int64_t total_bytes = 0;
  for (const InputAxis axis : labelled.widest_axes()) {
    const std::optional<std::int64_t> bytes = folded_bytes(labelled, axis);
    if (!bytes) continue;
    if (rows && std::pair(labelled.extent_of(axis), -*bytes) <=
                    std::pair(labelled.extent_of(*rows), -total_bytes))
      continue;
    rows = axis;
    total_bytes = *bytes;
  }
  if (!rows) return std::nullopt;

  const std::vector<InputAxis> batch = choose_batch(labelled, *rows);
  std::int64_t batch_size = 1;
  for (const InputAxis axis : batch) batch_size *= labelled.extent_of(axis);
  const std::int64_t blocks = labelled.extent_of(*rows) / kBlockRows,
                     wide_bytes = labelled.widest().bytes();
  const std::int64_t chunks =
      choose_chunks(blocks, wanted_chunks(batch_size, wide_bytes, total_bytes),
                    ir::ceil_div(kMinLargeTrips, batch_size));
  if (batch_size * chunks < kMinLargeTrips || chunks * total_bytes > wide_bytes / 2)
    return std::nullopt;
  return RowTasks{*rows, batch, chunks, blocks / chunks};
}

}  // namespace weft::lowering
