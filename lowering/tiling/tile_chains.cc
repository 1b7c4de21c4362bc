#include "weft/lowering/tiling/tile_chains.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "weft/ir/dims.h"
#include "weft/ir/passes/passes.h"
#include "weft/lowering/passes/lower_dots.h"
#include "weft/lowering/tiling/chains.h"
#include "weft/lowering/tiling/limits.h"
#include "weft/lowering/tiling/row_tasks.h"

namespace weft::lowering {
namespace {

struct TiledChain {
  Chain chain;
  RowTasks tasks;
};

std::optional<TiledChain> plan_chain(const WideValues& wide, const Sinks& sinks) {
  std::optional<Chain> chain = wide.chain_of(sinks);
  const std::optional<RowTasks> tasks = chain ? plan_row_tasks(chain->program) : std::nullopt;
  return chain && tasks ? std::optional(TiledChain{std::move(*chain), *tasks}) : std::nullopt;
}

/// One chain for the whole family, or else a few that each take as many sinks in a row as they can.
std::vector<TiledChain> plan_chains(const WideValues& wide, const WideValues::Family& family) {
  constexpr std::size_t kMaxSinksToSplit = 24;
  if (std::optional<TiledChain> whole = plan_chain(wide, family.sinks)) return {std::move(*whole)};
  if (family.bytes < kMinRecomputedBytes || family.sinks.size() > kMaxSinksToSplit) return {};
  std::vector<TiledChain> chains;
  Sinks sinks;
  for (const int sink : family.sinks) {
    sinks.push_back(sink);
    std::optional<TiledChain> longest = plan_chain(wide, sinks);
    if (longest && !chains.empty()) chains.pop_back();
    if (!longest) longest = plan_chain(wide, sinks = {sink});
    if (!longest || std::ssize(chains) == kMaxChainsPerValue) return {};
    chains.push_back(std::move(*longest));
  }
  return chains;
}

bool changes_innermost_axis(const Shape& operand, const Dims& permutation) {
  Dims moved;
  for (const std::int64_t axis : permutation) {
    if (operand[static_cast<int>(axis)] > 1) moved.push_back(axis);
  }
  return !moved.empty() && moved.back() != std::ranges::max(moved);
}

/// Fusion would read through a transposition with a gather at every use. Writing it into an array
/// of its own takes one pass in tiles.
std::optional<ir::Vars> store_transposition(ir::Rewriter& rewriter, const ir::Op& op,
                                            const ir::Vars& inputs) {
  if (!op.is(ir::kTranspose) ||
      !changes_innermost_axis(rewriter.type(inputs[0]).shape, op.as<ir::Transpose>().permutation)) {
    return std::nullopt;
  }
  const ir::Var view = rewriter.add(op, inputs);
  const ir::Var array = unwritten(&rewriter, rewriter.type(view)).var;
  return ir::Vars{rewriter.write_block(array, view, 0, index_constant(&rewriter, 0).var)};
}

/// A thread calls no library, and the factors of a tile are in the cache as they lie.
std::optional<ir::Vars> inline_product(ir::Rewriter& rewriter, const ir::Op& op,
                                       const ir::Vars& inputs) {
  return op.is(ir::kDot) ? expand_dot(rewriter, op, inputs) : std::nullopt;
}

ir::Program tiled(const TiledChain& plan) {
  const auto in_loops = [](ir::Rewriter& rewriter, const ir::Op& op,
                           const ir::Vars& inputs) -> std::optional<ir::Vars> {
    if (op.programs().empty()) return std::nullopt;
    const auto finish = [](const ir::Program& body) {
      return ir::replace_equations(ir::replace_equations(body, store_transposition),
                                   inline_product);
    };
    return rewriter.add_all(ir::map_programs(op, finish), inputs);
  };
  const ir::Program loops = ir::simplify(in_row_tasks(plan.chain.program, plan.tasks));
  return ir::replace_own_equations(ir::eliminate_dead_code(loops), in_loops);
}

std::int64_t bytes_of_results(const ir::Program& program) {
  std::int64_t bytes = 0;
  for (const ir::Type& type : program.output_types()) bytes += type.bytes();
  return bytes;
}

}  // namespace

ir::Program tile_chains(const ir::Program& program, const PlannedBytes& planned_bytes) {
  const auto tile_one = [&](const WideValues& wide,
                            const WideValues::Family& family) -> std::optional<ir::Program> {
    for (const TiledChain& plan : plan_chains(wide, family)) {
      // Fusion alone does as well for a chain that becomes one kernel.
      const ir::Program& chain = plan.chain.program;
      if (planned_bytes(chain) < std::max(kMinTiledBytes, 2 * bytes_of_results(chain))) continue;
      return wide.replace(plan.chain, tiled(plan));
    }
    return std::nullopt;
  };
  return rewrite_families(program, tile_one);
}

}  // namespace weft::lowering
