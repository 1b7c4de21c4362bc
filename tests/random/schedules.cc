#include "tests/random/schedules.h"

#include <algorithm>
#include <bit>

#include "weft/ir/dims.h"
#include "weft/lowering/kernel/queries.h"
#include "weft/lowering/schedule/grid.h"
#include "weft/lowering/schedule/rules.h"
#include "weft/lowering/thresholds.h"

namespace weft::testing {
namespace {

using namespace lowering;
using enum Level::Kind;
using enum Stage::Fill;
using enum Stage::Memory;
using Loops = std::vector<LoopId>;

/// Larger kernels are not unrolled, only because they would take long to compile.
constexpr int kMaxCopiedCost = 200;

/// With the columns outermost, the sum of a row is done again for each of its elements.
bool is_slow_in_some_order(const Kernel& kernel) {
  constexpr std::int64_t kMaxTerms = 1 << 28;
  return std::ranges::any_of(kernel.nodes, [&](const Node& node) {
    return kernel.trips(set_of(node.folded_loops())) >
           kMaxTerms / kernel.trips(set_of(kernel.nest));
  });
}

class CpuDraw {
 public:
  CpuDraw(const Kernel& kernel, const Target& target, Dice& dice) : kernel_(kernel), dice_(dice) {
    schedule_.register_lanes = choose_schedule(kernel, target).register_lanes;
  }

  Schedule draw() && {
    for (std::size_t loop = 0; loop < kernel_.extents.size(); ++loop)
      schedule_.lanes.push_back(dice_.chance(0.2) ? 1 : width());
    const Loops left = thread(can_reorder(kernel_) && !is_slow_in_some_order(kernel_)
                                  ? dice_.shuffled(kernel_.nest)
                                  : kernel_.nest);
    for (const Level& level : with_splits(last_levels(left))) {
      stage_ahead();
      schedule_.levels.push_back(level);
      if (level.kind == kVector && dice_.chance(0.7)) stage_rows(level.loop);
    }
    stage_ahead();
    keep_rows();
    if (accumulates(kernel_)) schedule_.chunks = dice_.between(1, 5);
    const std::vector<NodeId> ownable = ownable_indices(kernel_, schedule_.vector_loop());
    if (!ownable.empty() && schedule_.parts() == 1 && dice_.chance(0.5))
      schedule_.owned_index = dice_.one_of(ownable);
    if (dice_.chance(0.5)) schedule_.prefetches = plan_prefetches(kernel_);
    schedule_.is_parallel = dice_.chance(0.5);
    schedule_.work = dice_.chance(0.5) ? 0 : 2 * kMaxInlinedWork;
    return std::move(schedule_);
  }

 private:
  int width() {
    return dice_.one_of(
        {2, 4, schedule_.register_lanes, schedule_.register_lanes, 2 * schedule_.register_lanes});
  }

  /// Gives the loops that need a further level.
  Loops thread(const Loops& order) {
    Loops left;
    bool goes_on = true;
    for (const LoopId loop : order) {
      goes_on = goes_on && can_thread(kernel_, loop) && dice_.chance(0.5);
      const bool is_whole = goes_on && dice_.chance(0.4);
      if (goes_on) schedule_.thread(loop, is_whole ? kernel_.extents[loop] : dice_.between(1, 5));
      if (is_whole) continue;
      left.push_back(loop);
      partly_threaded_ |= set_of(loop);
    }
    return left;
  }

  std::vector<Level> last_levels(const Loops& loops) {
    std::vector<Level> levels;
    for (const LoopId loop : loops) levels.push_back({kSerial, loop});
    if (levels.empty()) return levels;
    if (Level& level = levels[dice_.below(std::ssize(levels))];
        can_vectorise(kernel_, level.loop) && dice_.chance(0.8)) {
      level = {kVector, level.loop, width()};
    }
    return levels;
  }

  std::vector<Level> with_splits(std::vector<Level> levels) {
    if (!can_reorder(kernel_) || is_slow_in_some_order(kernel_)) return levels;
    for (const Level& level : std::vector(levels)) {
      if (!dice_.chance(0.4)) continue;
      const std::int64_t last =
          std::ranges::find(levels, level.loop, &Level::loop) - levels.begin();
      const std::int64_t size = level.size * dice_.one_of({1, 2, 3, schedule_.register_lanes});
      levels.insert(levels.begin() + (dice_.chance(0.5) ? 0 : dice_.between(0, last)),
                    {kSplit, level.loop, size});
    }
    return levels;
  }

  /// The loops that have a counter inside the levels so far.
  LoopSet bound() const {
    LoopSet loops = 0;
    for (const Level& level : schedule_.levels) {
      const bool is_partial =
          level.kind == kSplit || (level.kind == kThread && has_loop(partly_threaded_, level.loop));
      if (!is_partial) loops |= set_of(level.loop);
    }
    return loops;
  }

  void stage_rows(LoopId vector_loop) {
    LoopSet started = 0;
    for (const Level& level : schedule_.levels) started |= set_of(level.loop);
    for (const Rows& rows : short_rows(kernel_, vector_loop, started)) {
      if ((kernel_.loops_in(rows.start) & ~bound()) == 0)
        schedule_.stage({rows, kStack, kTransposed});
    }
  }

  void stage_ahead() {
    for (NodeId id = 0; id < std::ssize(kernel_.nodes) && schedule_.stages.size() < 3; ++id) {
      const Node& node = kernel_.nodes[id];
      if ((node.depends & ~bound()) == 0 || !dice_.chance(node.is<Load>() ? 0.5 : 0.1)) continue;
      const LoopId along = std::countr_zero(node.depends & ~bound());
      const Level* split = schedule_.find(kSplit, along);
      if (!can_stage_ahead(kernel_, id, along, bound(), split != nullptr)) continue;
      const bool can_transpose = split && split->size <= schedule_.register_lanes &&
                                 schedule_.register_lanes <= kMaxTileSide &&
                                 has_loop(node.depends, schedule_.vector_loop());
      if (can_transpose) {
        schedule_.stage({id, kStack, kTransposed, along});
      } else if (split || kernel_.extents[along] <= kMaxCachedRow / 8) {
        schedule_.stage({id, kStack, kCopied, along});
      }
    }
  }

  void keep_rows() {
    for (const Node& fold : kernel_.nodes) {
      if (fold.folded_loops().size() != 1 ||
          kernel_.extents[fold.folded_loops()[0]] > kMaxCachedRow / 8)
        continue;
      const NodeId id = std::max(fold.operands[0] - dice_.below(3), 0);
      if (!kernel_.nodes[id].is_index() && dice_.chance(0.6))
        schedule_.stage({id, kStack, kAsComputed, fold.folded_loops()[0]});
    }
  }

  const Kernel& kernel_;
  Dice& dice_;
  Schedule schedule_;
  LoopSet partly_threaded_ = 0;
};

void redraw_tiles(ProductTiles& tiles, Dice& dice) {
  using Left = ProductTiles::Left;
  using Right = ProductTiles::Right;
  std::vector rights = {Right::kCopied, Right::kTransposed};
  if (tiles.columns >= tiles.lanes) rights.push_back(Right::kInPlace);
  if (tiles.columns >= tiles.lanes) rights.push_back(Right::kStreamed);
  if (tiles.columns >= tiles.lanes && tiles.terms >= tiles.lanes)
    rights.push_back(Right::kAlongTerms);
  tiles.right_access = dice.one_of(rights);
  const bool is_along_terms = tiles.right_access == Right::kAlongTerms;
  std::vector lefts = {Left::kInPlace, Left::kByRows};
  if (tiles.row_loops.size() == 1 && !is_along_terms) lefts.push_back(Left::kByTiles);
  tiles.left_access = dice.one_of(lefts);
  tiles.tile_rows = static_cast<int>(dice.between(1, std::min<std::int64_t>(tiles.rows, 5)));
  tiles.tile_vectors = is_along_terms ? 1 : dice.one_of({1, 2, 3});
  tiles.columns_at_once = dice.one_of({1, 2});
  tiles.block_tiles = dice.between(1, 4);
  tiles.block_panels = dice.between(1, 3);
  tiles.block_terms = tiles.lanes * dice.between(1, 4);
}

class GpuDraw {
 public:
  GpuDraw(const Kernel& kernel, Dice& dice) : kernel_(kernel), dice_(dice) {
    schedule_.lanes.assign(kernel.extents.size(), 1);
    schedule_.is_parallel = true;
  }

  Schedule draw() && {
    const std::vector<NodeId> folds = outermost_folds(kernel_);
    if (kernel_.ordered != 0) {
      form_teams(~kernel_.ordered, {});
    } else if (!folds.empty()) {
      const bool follows_fold = dice_.chance(0.7) || is_slow_in_some_order(kernel_);
      form_teams(follows_fold ? kernel_.nodes[dice_.one_of(folds)].depends : dice_.bits(), folds);
    } else if (!kernel_.nest.empty() && !(dice_.chance(0.4) && tile())) {
      dice_.chance(0.3) ? form_teams(dice_.bits(), {}) : spread_elements();
    }
    if (accumulates(kernel_)) schedule_.chunks = GridLayout(kernel_, schedule_).grid.blocks;
    return std::move(schedule_);
  }

 private:
  std::int64_t extent(LoopId loop) const { return kernel_.extents[loop]; }

  int lanes(LoopId loop, bool allows_tail) {
    const int count = dice_.one_of({2, 4, 8});
    const bool is_legal = (allows_tail ? extent(loop) >= count : extent(loop) % count == 0) &&
                          can_move_vectors(kernel_, loop, count);
    return is_legal && total_cost(kernel_) <= kMaxCopiedCost ? count : 1;
  }

  void thread(const Loops& loops, int last_lanes = 1) {
    for (const LoopId loop : loops)
      schedule_.thread(loop, ir::ceil_div(extent(loop), loop == loops.back() ? last_lanes : 1));
    if (last_lanes > 1) schedule_.vectorise(loops.back(), last_lanes);
  }

  void spread_elements() {
    const Loops order = dice_.shuffled(kernel_.nest);
    if (dice_.chance(0.6) || total_cost(kernel_) > kMaxCopiedCost)
      return thread(order, lanes(order.back(), order.size() == 1));
    const auto copies =
        static_cast<int>(dice_.between(2, std::min<std::int64_t>(5, extent(order[0]))));
    thread(order);
    schedule_.levels[0].size = ir::ceil_div(extent(order[0]), copies);
    schedule_.unroll(order[0], copies);
  }

  void form_teams(LoopSet rows, std::vector<NodeId> folds) {
    Loops outer, inner;
    for (const LoopId loop : dice_.chance(0.7) ? kernel_.nest : dice_.shuffled(kernel_.nest))
      (has_loop(rows, loop) ? outer : inner).push_back(loop);
    std::erase_if(folds, [&](NodeId id) {
      return (kernel_.nodes[id].depends & ~set_of(outer)) != 0 ||
             (kernel_.trips(set_of(kernel_.nodes[id].folded_loops())) <= kMaxCachedRow &&
              dice_.chance(0.1));
    });
    schedule_.team_folds = folds;
    // The simulator would take minutes over a long row in one thread.
    const bool is_long = elements_visited(kernel_) > kMaxCachedRow * kernel_.trips(set_of(outer));
    const bool by_columns = !is_long && !outer.empty() && dice_.chance(0.3);
    schedule_.team.stride = by_columns ? 1 << dice_.between(0, 5) : 1;
    schedule_.team.size =
        std::min(1 << dice_.between(is_long ? 7 : 0, 8), kBlockThreads / schedule_.team.stride);
    thread(outer, by_columns ? lanes(outer.back(), /*allows_tail=*/false) : 1);
    if (!by_columns && !(dice_.chance(0.5) && stage_rows(outer))) {
      for (LoopId loop = 0; loop < std::ssize(kernel_.extents); ++loop)
        schedule_.lanes[loop] = lanes(loop, /*allows_tail=*/false);
    }
    for (const NodeId id : folds) keep_values(kernel_.nodes[id].folded_loops());
    if (kernel_.ordered == 0) keep_values(inner);
    for (const LoopId loop : inner) schedule_.share_in_team(loop);
  }

  bool stage_rows(const Loops& outer) {
    if (outer.empty()) return false;
    std::int64_t bytes = 0;
    for (const Rows& rows : adjoining_rows(kernel_, outer)) {
      bytes += rows.length * itemsize(rows.dtype) * kBlockThreads / schedule_.team.size;
      if (bytes <= kMaxStagedBytes) schedule_.stage({rows, kShared, kCopied});
    }
    return !schedule_.stages.empty();
  }

  /// All the folds that end in the same loop keep their values, so each must be short.
  void keep_values(std::span<const LoopId> loops) {
    if (loops.empty() || total_cost(kernel_) > kMaxCopiedCost || !dice_.chance(0.6)) return;
    const auto is_long = [&](std::span<const LoopId> some) {
      return has_loop(set_of(some), loops.back()) &&
             kernel_.trips(set_of(some)) > kMaxKeptTrips * schedule_.team.size;
    };
    const LoopSet inner = set_of(kernel_.nest) & ~set_of(schedule_.loops_of(kThread));
    if (kernel_.trips(inner) > kMaxKeptTrips * schedule_.team.size ||
        std::ranges::any_of(kernel_.nodes, is_long, &Node::folded_loops))
      return;
    schedule_.stage({AllValues{}, kRegisters, kAsComputed, loops.back()});
  }

  bool tile() {
    Loops order = dice_.shuffled(kernel_.nest);
    if (order.size() < 2) return false;
    const LoopId read = order[order.size() - 2], written = order.back();
    order.resize(order.size() - 2);
    std::vector<NodeId> loads;
    for (NodeId id = 0; id < std::ssize(kernel_.nodes) && loads.size() < 3; ++id) {
      const Node& node = kernel_.nodes[id];
      if (node.is<Load>() && !node.loads_own_result() && has_loop(node.depends, read))
        loads.push_back(id);
    }
    if (loads.empty()) return false;
    const std::int64_t height = dice_.between(1, std::min<std::int64_t>(extent(read), 40)),
                       width = dice_.between(1, std::min<std::int64_t>(extent(written), 40));
    thread(order);
    schedule_.thread(read, ir::ceil_div(extent(read), height))
        .thread(written, ir::ceil_div(extent(written), width));
    schedule_.split(read, height).split(written, width);
    for (const NodeId id : loads) schedule_.stage({id, kShared, kTransposed, read});
    schedule_.team.size = kBlockThreads;
    schedule_.share_in_team(read).share_in_team(written);
    return true;
  }

  const Kernel& kernel_;
  Dice& dice_;
  Schedule schedule_;
};

}  // namespace

Schedule random_schedule(const Kernel& kernel, const Target& target, Dice& dice) {
  if (Schedule chosen = choose_schedule(kernel, target); chosen.product && dice.chance(0.8)) {
    redraw_tiles(*chosen.product, dice);
    chosen.is_parallel = dice.chance(0.5);
    return chosen;
  }
  return target.is_gpu() ? GpuDraw(kernel, dice).draw() : CpuDraw(kernel, target, dice).draw();
}

}  // namespace weft::testing
