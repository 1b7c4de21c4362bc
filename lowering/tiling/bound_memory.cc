#include "weft/lowering/tiling/bound_memory.h"

#include <algorithm>
#include <optional>

#include "weft/ir/dims.h"
#include "weft/ir/passes/passes.h"
#include "weft/lowering/passes/wide_products.h"
#include "weft/lowering/tiling/chains.h"
#include "weft/lowering/tiling/limits.h"
#include "weft/lowering/tiling/tile_loop.h"

namespace weft::lowering {
namespace {

/// Tiles must at least bring the bytes down to this.
std::int64_t worth_tiling(std::int64_t bytes) { return bytes / 5 * 4; }

/// The units in a tile that fits the budget, if this many take `bytes`.
std::int64_t scaled_down(std::int64_t count, std::int64_t bytes, std::int64_t budget) {
  return static_cast<std::int64_t>(static_cast<double>(count) * static_cast<double>(budget) /
                                   static_cast<double>(bytes));
}

/// Up to `most` units, in tiles of about equal size. A part that is left over doubles the code, so
/// a few more trips are better.
std::int64_t even_count(std::int64_t units, std::int64_t most) {
  const std::int64_t fewest_trips = ir::ceil_div(units, most);
  for (std::int64_t trips = fewest_trips; trips <= fewest_trips * 4 / 3; ++trips) {
    if (units % trips == 0) return units / trips;
  }
  return ir::ceil_div(units, fewest_trips);
}

/// Tiles each chain and each convolution whose temporaries exceed a budget.
class Tiler {
 public:
  /// A chain that reverse mode needs again is tiled from `max_kept` bytes on, even if it fits. That
  /// computes it anew, and so keeps nothing in between.
  Tiler(const PlannedBytes& planned_bytes, std::int64_t budget, std::int64_t max_kept)
      : planned_bytes_(planned_bytes), budget_(budget), max_kept_(max_kept) {}

  ir::Program run(const ir::Program& program) {
    const ir::Program chains = rewrite_families(
        program, TileRunner::kGpu, [&](const WideValues& wide, const WideValues::Family& family) {
          return tile_family(wide, family);
        });
    return ir::replace_equations(
        chains, [&](ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs) {
          return tile_convolution(rewriter, op, inputs);
        });
  }

  bool has_tiled() const { return has_tiled_; }

 private:
  std::optional<ir::Program> tile_family(const WideValues& wide, const WideValues::Family& family) {
    const std::optional<Chain> chain = wide.last_chain(family, [&](const ir::Program& some) {
      const std::int64_t bytes = planned_bytes_(some);
      return bytes <= max_kept_ || choose_loop(LabelledProgram(some), bytes).has_value();
    });
    if (!chain) return std::nullopt;
    const bool is_first = chain->replaced[family.sinks.front()];
    const std::optional<ir::Program> loop =
        tile_above(is_first ? budget_ : max_kept_, chain->program);
    return loop ? std::optional(wide.replace(*chain, *loop)) : std::nullopt;
  }

  std::optional<ir::Vars> tile_convolution(ir::Rewriter& rewriter, const ir::Op& op,
                                           const ir::Vars& inputs) {
    if (op.family() != ir::Family::kWindow) return std::nullopt;
    const detail::SiteScope site(detail::site_of(rewriter.old_equation()));
    const DType dtype = rewriter.type(inputs[0]).dtype;
    const ir::Vars factors = halves_behind(rewriter, inputs).value_or(inputs);
    const auto types = detail::each(factors, [&](ir::Var var) { return rewriter.type(var); });
    const ir::Program alone = program_of(types, [&](Symbols own) {
      for (Symbol& factor : own) factor.var = factor.rewriter->convert(factor.var, dtype);
      return Symbols{own[0].apply(op, own[1])};
    });
    const std::optional<ir::Program> loop = tile_above(budget_, alone);
    return loop ? std::optional(rewriter.call(*loop, factors)) : std::nullopt;
  }

  /// The first whose tiles are smaller than the whole.
  std::optional<TileLoop> choose_loop(const LabelledProgram& chain, std::int64_t bytes) const {
    for (const TileLoop& loop : TileLoop::all_of(chain)) {
      if (planned_bytes_(loop.tile(loop.units() / 2)) <= worth_tiling(bytes)) return loop;
    }
    return std::nullopt;
  }

  std::optional<ir::Program> tile_above(std::int64_t limit, const ir::Program& chain) {
    const std::int64_t bytes = planned_bytes_(chain);
    if (bytes <= limit) return std::nullopt;
    const LabelledProgram labelled(chain);
    const std::optional<TileLoop> loop = choose_loop(labelled, bytes);
    if (!loop) return std::nullopt;
    has_tiled_ = true;
    return in_largest_tiles(*loop, scaled_down(loop->units(), bytes, budget_));
  }

  /// Totals do not shrink with the tiles, so it gives up at a quarter of the guess.
  ir::Program in_largest_tiles(const TileLoop& loop, std::int64_t guess) const {
    std::int64_t most = std::clamp<std::int64_t>(guess, 1, ir::ceil_div(loop.units(), 2));
    for (const std::int64_t least = ir::ceil_div(most, 4);;) {
      const std::int64_t count = even_count(loop.units(), most);
      const ir::Program tiled =
          loop.write(count, [&](std::int64_t some) { return loop.tile(some); });
      const std::int64_t bytes = planned_bytes_(tiled);
      if (bytes > budget_ && count == 1) return in_tiled_units(loop, bytes);
      if (bytes <= budget_ || count <= least) return tiled;
      most = std::clamp(scaled_down(count, bytes, budget_), least, count - 1);
    }
  }

  /// For a loop that takes `bytes` even unit by unit. Each unit is cut again, along another label.
  ir::Program in_tiled_units(const TileLoop& loop, std::int64_t bytes) const {
    const ir::Program unit = loop.tile(1);
    // A unit may take more on its own than in the loop, which gives the tiles no more room.
    const std::int64_t left =
        std::clamp(budget_ - (bytes - planned_bytes_(unit)), budget_ / 2, budget_);
    const ir::Program tiled = Tiler(planned_bytes_, left, std::min(left, max_kept_)).run(unit);
    return loop.write(1, [&](std::int64_t /*count*/) { return tiled; });
  }

  const PlannedBytes& planned_bytes_;
  std::int64_t budget_, max_kept_;
  bool has_tiled_ = false;
};

}  // namespace

ir::Program bound_memory(const ir::Program& program, const Target& target,
                         const PlannedBytes& planned_bytes) {
  const std::int64_t bound = std::max({target.spare_bytes / kTilesInSpareBytes,
                                       kTemporariesPerInput * bytes_of(program.input_types()),
                                       bytes_of(program.output_types())});

  // A plan with small tiles shows how much the rest of the program takes.
  const std::int64_t small = bound / 8;
  Tiler probe(planned_bytes, small, small);
  const ir::Program in_small_tiles = probe.run(program);
  const std::int64_t untiled = probe.has_tiled() ? planned_bytes(program) : 0;
  if (untiled <= std::max(bound, target.spare_bytes)) return program;
  const std::int64_t least = planned_bytes(in_small_tiles);
  if (least > std::max(bound, worth_tiling(untiled))) return program;

  // Where the bound is out of reach, the tiles may add a half.
  const std::int64_t allowed =
      least <= bound ? bound : std::min(least / 2 * 3, worth_tiling(untiled));
  for (std::int64_t budget = allowed - least + small; budget > small; budget = budget * 3 / 4) {
    const ir::Program tiled = Tiler(planned_bytes, budget, small).run(program);
    if (planned_bytes(tiled) <= allowed) return tiled;
  }
  return in_small_tiles;
}

}  // namespace weft::lowering
