#include "weft/lowering/tiling/tile_chains.h"

#include <algorithm>
#include <optional>

#include "weft/ir/dims.h"
#include "weft/ir/passes/passes.h"
#include "weft/lowering/passes/formulas.h"
#include "weft/lowering/passes/lower_dots.h"
#include "weft/lowering/tiling/chains.h"
#include "weft/lowering/tiling/extremes.h"
#include "weft/lowering/tiling/index_lists.h"
#include "weft/lowering/tiling/limits.h"
#include "weft/lowering/tiling/row_tasks.h"

namespace weft::lowering {
namespace {

/// Fusion would read through a transposition with a gather at every use, where one pass in tiles
/// does. Rows that are picked by a list are likewise copied whole, before they are turned.
std::optional<ir::Vars> store_transposition(ir::Rewriter& rewriter, const ir::Op& op,
                                            const ir::Vars& inputs) {
  if (!op.is(ir::kTranspose)) return std::nullopt;
  const Dims order = long_axes(rewriter.type(inputs[0]).shape, op.as<ir::Transpose>().permutation);
  if (order.empty() || order.back() == std::ranges::max(order)) return std::nullopt;
  const ir::Equation* source = rewriter.producer(inputs[0]);
  const bool is_picked =
      source && source->op.is(ir::kGather) && rewriter.type(source->inputs[1]).rank() > 0;
  return ir::Vars{
      stored(rewriter, rewriter.add(op, {is_picked ? stored(rewriter, inputs[0]) : inputs[0]}))};
}

/// A thread calls no library, and the factors of a tile are in the cache as they lie.
std::optional<ir::Vars> inline_product(ir::Rewriter& rewriter, const ir::Op& op,
                                       const ir::Vars& inputs) {
  if (!op.is(ir::kDot)) return std::nullopt;
  const std::optional<ir::Vars> in_tiles =
      expand_dot_for_tiles(rewriter, op, inputs, Company::kLoop);
  return in_tiles ? in_tiles : expand_dot(rewriter, op, inputs);
}

ir::Program tiled(const ir::Program& whole) {
  const RowTasks tasks = plan_row_tasks(whole).value();
  const auto finish = [](const ir::Program& body) {
    return ir::replace_equations(ir::replace_equations(body, store_transposition), inline_product);
  };
  const ir::Program loops = ir::simplify(with_clamped_lists(
      whole, [&](const ir::Program& chain) { return in_row_tasks(chain, tasks); }));
  return ir::map_nested_programs(ir::eliminate_dead_code(loops), finish);
}

}  // namespace

ir::Program tile_chains(const ir::Program& program, const PlannedBytes& planned_bytes) {
  const auto tile_one = [&](const WideValues& wide,
                            const WideValues::Family& family) -> std::optional<ir::Program> {
    const std::optional<Chain> last = wide.last_chain(
        family, [](const ir::Program& chain) { return plan_row_tasks(chain).has_value(); });
    if (!last) return std::nullopt;
    // Fusion alone does as well for a chain that becomes one kernel.
    const ir::Program& chain = last->program;
    if (planned_bytes(chain) < std::max(kMinTiledBytes, 2 * bytes_of(chain.output_types())))
      return std::nullopt;
    return wide.replace(*last, tiled(chain));
  };
  return rewrite_families(follow_extremes(program), TileRunner::kThread, tile_one);
}

}  // namespace weft::lowering
