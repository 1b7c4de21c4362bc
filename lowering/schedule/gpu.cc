// A GPU's heuristic. A kernel with folds gives each row to a team of threads. One that transposes
// works in tiles, and any other gives each thread a vector or a few elements.
#include <algorithm>
#include <bit>
#include <cstdlib>

#include "weft/ir/dims.h"
#include "weft/lowering/kernel/queries.h"
#include "weft/lowering/schedule/grid.h"
#include "weft/lowering/schedule/heuristics.h"
#include "weft/lowering/schedule/rules.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

using enum Stage::Fill;
using enum Stage::Memory;
using ir::ceil_div;
using Loops = std::span<const LoopId>;

/// The least power of two that reaches `count`, or else `limit`.
int power_of_two(std::int64_t count, int limit) {
  return static_cast<int>(
      std::bit_ceil(static_cast<unsigned>(std::min<std::int64_t>(count, limit))));
}

/// Whether threads that take neighbouring trips of the loop touch neighbouring elements, or one.
bool is_coalesced(const Kernel& kernel, const Affine& offset, LoopId loop) {
  const std::optional<std::int64_t> stride = kernel.stride_along(offset, loop);
  return stride && std::abs(*stride) <= 1;
}

/// The most trips of the loop that a thread can take with one instruction for each access. Taking
/// them with several would spread each instruction of a warp over more memory.
int vector_lanes(const Kernel& kernel, LoopId loop, bool allows_tail = false) {
  if (elements_visited(kernel) < kMinVectorisedElements) return 1;
  const auto suits = [&](int lanes) {
    return (allows_tail || kernel.extents[loop] % lanes == 0) &&
           lanes * total_cost(kernel) <= kMaxUnrolledCost && can_move_vectors(kernel, loop, lanes);
  };
  int lanes = kVectorBytes;
  while (lanes > 1 && !suits(lanes)) lanes /= 2;
  return lanes;
}

/// A tile is 32 by 32. If the other loop is shorter than that, this side grows instead. Where rows
/// straddle sectors, a sliver of a tile would cost as much as a row, so the others take it in.
std::int64_t tile_side(const Kernel& kernel, LoopId loop, LoopId other, const Access& access) {
  const std::int64_t extent = kernel.extents[loop];
  const std::int64_t usual = std::min<std::int64_t>(
      extent, kWarpSize * kWarpSize / power_of_two(kernel.extents[other], kWarpSize));
  return straddles_sectors(kernel, access, loop) ? ceil_div(extent, extent / usual) : usual;
}

class GpuScheduler {
 public:
  explicit GpuScheduler(const Kernel& kernel) : kernel_(kernel) {
    schedule_.lanes.assign(kernel.extents.size(), 1);
    schedule_.is_parallel = true;
  }

  Schedule run() && {
    if (kernel_.ordered != 0) {
      choose_rows(~kernel_.ordered);
      form_teams(inner_);
    } else if (const std::vector<NodeId> folds = outermost_folds(kernel_); !folds.empty()) {
      share_folds(folds);
    } else if (!kernel_.nest.empty() && !tile_transposition()) {
      spread_elements();
    }
    if (accumulates(kernel_)) schedule_.chunks = GridLayout(kernel_, schedule_).grid.blocks;
    return std::move(schedule_);
  }

 private:
  std::int64_t trips(Loops loops) const { return kernel_.trips(set_of(loops)); }

  void choose_rows(LoopSet rows) {
    for (const LoopId loop : kernel_.nest) (has_loop(rows, loop) ? outer_ : inner_).push_back(loop);
  }

  /// `lanes` are those of the last loop.
  void thread_outer_loops(int lanes = 1) {
    for (const LoopId loop : outer_)
      schedule_.thread(loop, ceil_div(kernel_.extents[loop], loop == outer_.back() ? lanes : 1));
    if (lanes > 1) schedule_.vectorise(outer_.back(), lanes);
  }

  void share_inner_loops() {
    for (const LoopId loop : inner_) schedule_.share_in_team(loop);
  }

  // Elements.

  void spread_elements() {
    choose_rows(set_of(kernel_.nest));
    const int lanes = vector_lanes(kernel_, outer_.back(), /*allows_tail=*/outer_.size() == 1);
    thread_outer_loops(lanes);
    // With one scalar for each thread, too few loads would be in flight to keep the memory busy.
    if (lanes == 1 && trips(outer_) >= kMinElementsInParts &&
        kernel_.extents[outer_[0]] >= kScalarsPerThread &&
        kScalarsPerThread * total_cost(kernel_) <= kMaxUnrolledCost) {
      schedule_.levels[0].size = ceil_div(kernel_.extents[outer_[0]], kScalarsPerThread);
      schedule_.unroll(outer_[0], kScalarsPerThread);
    }
  }

  // Teams.

  /// The longest fold decides what a row is. One that varies within a row is left to a thread.
  void share_folds(std::vector<NodeId> folds) {
    const Node& longest = kernel_.nodes[std::ranges::max(
        folds, {}, [&](NodeId id) { return trips(kernel_.nodes[id].folded_loops()); })];
    const LoopSet rows =
        has_enough_teams(kernel_, longest.depends) ? longest.depends : set_of(kernel_.nest);
    choose_rows(rows);
    std::erase_if(folds, [&](NodeId id) { return (kernel_.nodes[id].depends & ~rows) != 0; });
    schedule_.team_folds = std::move(folds);
    form_teams(longest.folded_loops());
  }

  void form_teams(Loops folded) {
    folds_columns(folded) ? form_column_teams(trips(folded)) : form_row_teams(folded);
    share_inner_loops();
  }

  /// Whether neighbouring threads do better on neighbouring rows than on neighbouring terms.
  bool folds_columns(Loops folded) const {
    if (outer_.empty() || trips(inner_) > trips(folded)) return false;
    int advantage = 0;
    for (const Access& access : accesses_in(kernel_, set_of(folded))) {
      advantage += is_coalesced(kernel_, access.offset, outer_.back()) ? 1 : 0;
      advantage -= is_coalesced(kernel_, access.offset, folded.back()) ? 1 : 0;
    }
    return advantage > 0;
  }

  void form_column_teams(std::int64_t terms) {
    const int lanes = vector_lanes(kernel_, outer_.back());
    thread_outer_loops(lanes);
    const bool has_enough_columns = trips(outer_) >= kEnoughThreads;
    if (terms <= (has_enough_columns ? kMaxSerialTerms * kTermsPerThread : kMaxSerialTerms)) return;
    const int stride = power_of_two(kernel_.extents[outer_.back()] / lanes, kWarpSize);
    schedule_.team = {power_of_two(ceil_div(terms, 4), kBlockThreads / stride), stride};
  }

  std::int64_t vectors_in(Loops loops) const {
    return loops.empty() ? 1 : trips(loops) / schedule_.lanes[loops.back()];
  }

  void form_row_teams(Loops folded) {
    thread_outer_loops();
    if (!stage_ragged_rows(std::max(trips(folded), trips(inner_)))) {
      for (LoopId loop = 0; loop < std::ssize(kernel_.extents); ++loop)
        schedule_.lanes[loop] = vector_lanes(kernel_, loop);
      const std::int64_t vectors = std::max(vectors_in(folded), vectors_in(inner_));
      // Beyond a warp, members take two vectors each, which halves the exchanges through memory.
      schedule_.team.size = std::max(power_of_two(vectors, kWarpSize),
                                     power_of_two(ceil_div(vectors, 2), kBlockThreads));
    }
    keep_short_rows(folded);
  }

  /// A team that reads its own row of 17 floats starts in the middle of a sector, and leaves half
  /// its lanes idle. But the rows of a block's teams lie side by side, so the block can copy them
  /// together.
  bool stage_ragged_rows(std::int64_t row_length) {
    if (outer_.empty() || elements_visited(kernel_) < kMinVectorisedElements) return false;
    std::vector<Rows> ragged = adjoining_rows(kernel_, outer_);
    std::erase_if(ragged, [](const Rows& rows) {
      return rows.length * itemsize(rows.dtype) % kVectorBytes == 0;
    });
    std::int64_t bytes = 0;
    for (const Rows& rows : ragged) bytes += rows.length * itemsize(rows.dtype);
    const auto team_for = [&](std::int64_t trips) {
      return power_of_two(ceil_div(row_length, trips), kBlockThreads);
    };
    const auto fits = [&](std::int64_t trips) {
      return bytes * (kBlockThreads / team_for(trips)) <= kMaxStagedBytes;
    };
    if (ragged.empty() || !fits(max_kept_trips_)) return false;
    const auto is_narrow = [](const Rows& rows) { return itemsize(rows.dtype) <= 2; };
    if (std::ranges::all_of(ragged, is_narrow) && fits(kMaxKeptHalves))
      max_kept_trips_ = kMaxKeptHalves;
    for (const Rows& rows : ragged) schedule_.stage({rows, kShared, kCopied});
    schedule_.team.size = team_for(max_kept_trips_);
    return true;
  }

  /// If the team covers a row in a few trips, its values stay in registers from one pass to the
  /// next.
  void keep_short_rows(Loops folded) {
    std::vector<Loops> passes;
    for (const NodeId id : schedule_.team_folds) passes.push_back(kernel_.nodes[id].folded_loops());
    if (!inner_.empty()) passes.emplace_back(inner_);
    std::int64_t most = ceil_div(vectors_in(folded), schedule_.team.size);
    for (const Loops pass : passes)
      most = std::max(most, ceil_div(vectors_in(pass), schedule_.team.size));
    if (passes.size() < 2 || most > max_kept_trips_ ||
        most * schedule_.lanes[folded.back()] * total_cost(kernel_) > kMaxUnrolledCost) {
      return;
    }
    LoopSet kept = 0;
    for (const Loops pass : passes) {
      if (!has_loop(kept, pass.back()))
        schedule_.stage({AllValues{}, kRegisters, kAsComputed, pass.back()});
      kept |= set_of(pass.back());
    }
  }

  // Tiles.

  bool tile_transposition() {
    const LoopId written = kernel_.nest.back();
    for (const LoopId read : kernel_.nest) {
      if (read == written || kernel_.extents[read] * kernel_.extents[written] < kMinTiledElements)
        continue;
      const std::vector<NodeId> loads = loads_to_transpose(read, written);
      if (loads.empty()) continue;
      tile(read, written, loads);
      return true;
    }
    return false;
  }

  std::vector<NodeId> loads_to_transpose(LoopId read, LoopId written) const {
    std::vector<NodeId> loads;
    for (NodeId id = 0; id < std::ssize(kernel_.nodes); ++id) {
      const Node& node = kernel_.nodes[id];
      if (node.is<Load>() && !node.loads_own_result() && has_loop(node.depends, read) &&
          is_coalesced(kernel_, node.index, read) && !is_coalesced(kernel_, node.index, written)) {
        loads.push_back(id);
      }
    }
    return loads;
  }

  /// A block reads its tile along one loop into shared memory, and computes it along the other.
  void tile(LoopId read, LoopId written, std::span<const NodeId> loads) {
    const Node& first = kernel_.nodes[loads.front()];
    const Root& root = kernel_.roots.front();
    const std::int64_t height = tile_side(kernel_, read, written, {first.index, first.dtype});
    const std::int64_t width =
        tile_side(kernel_, written, read, {root.offset, kernel_.nodes[root.value].dtype});
    choose_rows(~(set_of(read) | set_of(written)));
    thread_outer_loops();
    schedule_.thread(read, ceil_div(kernel_.extents[read], height))
        .thread(written, ceil_div(kernel_.extents[written], width));
    schedule_.split(read, height).split(written, width);
    std::int64_t bytes = 0;
    for (const NodeId id : loads) {
      bytes += width * (height | 1) * itemsize(kernel_.nodes[id].dtype);
      if (bytes <= kMaxStagedBytes) schedule_.stage({id, kShared, kTransposed, read});
    }
    schedule_.team.size = kBlockThreads;
    share_inner_loops();
  }

  const Kernel& kernel_;
  /// The loops that tell teams apart, and those that a team shares.
  std::vector<LoopId> outer_, inner_;
  std::int64_t max_kept_trips_ = kMaxKeptTrips;
  Schedule schedule_;
};

}  // namespace

Schedule schedule_for_gpu(const Kernel& kernel) { return GpuScheduler(kernel).run(); }

}  // namespace weft::lowering
