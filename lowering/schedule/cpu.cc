// A CPU's heuristic, for kernels other than matrix products. It first picks the loop to vectorise,
// by an estimate of the instructions. Then the kernel is a transposition in tiles, or else keeps
// its loops in the order of memory.
#include <algorithm>
#include <bit>
#include <cstdlib>

#include "weft/ir/dims.h"
#include "weft/lowering/kernel/queries.h"
#include "weft/lowering/schedule/heuristics.h"
#include "weft/lowering/schedule/kept_rows.h"
#include "weft/lowering/schedule/rules.h"
#include "weft/lowering/schedule/work.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

using enum Stage::Fill;
using enum Stage::Memory;

/// More parts than any machine has threads, so that they share out evenly.
constexpr std::int64_t kEnoughParts = 256;

/// The lanes of one register for the widest values that the kernel computes with.
int register_lanes(const Kernel& kernel, const Target& target) {
  int bytes = 1;
  for (const Node& node : kernel.nodes) {
    if (node.is_index()) continue;
    bytes = std::max(bytes, node.dtype == f64 ? 8 : std::min(itemsize(node.dtype), 4));
    if (is_float(node.dtype)) bytes = std::max(bytes, 4);
  }
  return target.vector_bytes / bytes;
}

/// Several registers at once hide the latency of long chains, until they no longer fit.
int registers_per_vector(const Kernel& kernel, const Work& work, int lanes, const Target& target) {
  // A short kernel repays the longer code only by running often.
  const double runs = work.instructions > kMaxInlinedWork / 2 ? kernel.runs : 1;
  if (work.instructions * runs < kMinParallelWork / 16) return 1;
  int cost = 0;
  for (const Node& node : kernel.nodes) cost += node.depends != 0 ? node.cost() : 0;
  // Gathers are slow to compile, but a long chain after them would wait for itself.
  if (work.has_gathers) return runs > 1 && cost > 60 && cost <= 250 ? 2 : 1;
  // Shuffles are slow to compile, and each register has its own.
  for (const Rows& rows : work.short_rows)
    cost += 4 * static_cast<int>(cost_of_staging(rows, lanes));
  if (cost <= 12) return 4;
  if (cost > 250) return 1;
  // Narrow registers gain from four even where some spill, unless accumulators need the room.
  const bool has_room = std::ranges::count_if(kernel.roots, &Root::accumulates) <= 2;
  return target.vector_bytes <= 32 && has_room ? 4 : 2;
}

int discount_for_threads(const Target& target) {
  return target.shares_team ? kSharedTeamDiscount : 1;
}

/// The time that cold buffers take to arrive, in instructions.
double wait_for_memory(const Kernel& kernel) {
  constexpr double kBytesInInstruction = 4;
  std::int64_t bytes = 0;
  for (const int slot : kernel.cold_slots) bytes += bytes_loaded(kernel, slot);
  return static_cast<double>(bytes) / kBytesInInstruction;
}

/// A power of two shares out evenly among most numbers of threads.
std::int64_t choose_chunks(const Kernel& kernel, const Target& target) {
  constexpr std::int64_t kEnoughForThreads = 64, kMaxForPrecision = 1 << 20, kMinRows = 16;
  if (!accumulates(kernel)) return 1;
  const std::int64_t size = ir::product(kernel.domain);
  const std::int64_t for_threads =
      std::min(size / (kChunkSize / discount_for_threads(target)), kEnoughForThreads);
  std::int64_t chunks =
      std::max<std::int64_t>(std::bit_ceil<std::uint64_t>(for_threads), size / kMaxForPrecision);
  for (const Root& root : kernel.roots) {
    if (root.accumulates()) chunks = std::min(chunks, size / root.row_size / kMinRows);
  }
  return std::max<std::int64_t>(chunks, 1);
}

/// Whether each element of the domain is computed on its own and stored once.
bool is_plain_loop(const Kernel& kernel) {
  const auto is_whole = [&](const Root& root) { return root.loops == set_of(kernel.nest); };
  return can_reorder(kernel) && std::ranges::all_of(kernel.roots, is_whole) &&
         !folds_over(kernel, ~LoopSet{0}) && !loads_own_result(kernel);
}

class CpuScheduler {
 public:
  CpuScheduler(const Kernel& kernel, const Target& target)
      : kernel_(kernel),
        target_(target),
        waiting_(wait_for_memory(kernel)),
        side_(register_lanes(kernel, target)) {}

  Schedule run() && {
    choose_vector_loop();
    schedule_.register_lanes = side_;
    schedule_.lanes.assign(kernel_.extents.size(), lanes_);
    schedule_.work = work_.instructions;
    schedule_.chunks = choose_chunks(kernel_, target_);
    if (!tile_transposition()) keep_order();
    schedule_.is_parallel = is_large() && schedule_.tasks(kernel_) > 1;
    if (work_.instructions >= kMinParallelWork && !schedule_.is_parallel) share_out_target_rows();
    return std::move(schedule_);
  }

 private:
  bool is_large() const {
    return work_.instructions * discount_for_threads(target_) + waiting_ >= kMinParallelWork;
  }
  std::int64_t extent(LoopId loop) const { return kernel_.extents[loop]; }

  /// A tie goes to the innermost loop. With `kNoLoop`, folds vectorise their own loops.
  void choose_vector_loop() {
    std::vector<LoopId> candidates;
    for (auto loop = kernel_.nest.rbegin(); loop != kernel_.nest.rend(); ++loop) {
      if (can_vectorise(kernel_, *loop)) candidates.push_back(*loop);
    }
    candidates.push_back(kNoLoop);
    for (const LoopId candidate : candidates) {
      Work work = estimate_work(kernel_, candidate, side_);
      if (candidate != candidates.front() && work.instructions >= work_.instructions) continue;
      vector_loop_ = candidate;
      work_ = std::move(work);
    }
    lanes_ = side_ * registers_per_vector(kernel_, work_, side_, target_);
    if (is_short_and_deep()) lanes_ = static_cast<int>(extent(vector_loop_));
  }

  /// A long chain of operations on a few registers waits for itself, unless they go side by side.
  bool is_short_and_deep() const {
    constexpr int kMinCost = 60;
    return kernel_.nest == std::vector{vector_loop_} && extent(vector_loop_) > side_ &&
           extent(vector_loop_) * target_.vector_bytes / side_ <= kMaxStackBuffer &&
           !work_.has_gathers && work_.short_rows.empty() && is_plain_loop(kernel_) &&
           total_cost(kernel_) >= kMinCost;
  }

  // Loops in the order of memory.

  void keep_order() {
    const std::size_t whole = thread_outer_loops();
    for (const LoopId loop : std::span(kernel_.nest).subspan(whole)) {
      if (loop != vector_loop_) {
        schedule_.serial(loop);
        continue;
      }
      schedule_.vectorise(loop, lanes_);
      for (const Rows& rows : work_.short_rows) schedule_.stage({rows, kStack, kTransposed});
    }
    for (const Stage& kept : rows_worth_keeping(kernel_, schedule_))
      schedule_.stages.push_back(kept);
    schedule_.prefetches = plan_prefetches(kernel_);
  }

  /// Gives threads the outer loops until there are enough parts, and tells how many of those loops
  /// have a part for each trip.
  std::size_t thread_outer_loops() {
    const std::int64_t wanted = accumulates(kernel_) ? schedule_.chunks
                                : is_large()         ? kEnoughParts
                                                     : 1;
    std::size_t count = 0;
    for (; count < kernel_.nest.size() && schedule_.parts() < wanted; ++count) {
      const LoopId loop = kernel_.nest[count];
      if (!can_thread(kernel_, loop) ||
          has_fold_for_each(set_of(std::span(kernel_.nest).first(count))))
        break;
      if (loop == vector_loop_) {
        constexpr std::int64_t kMinVectorsInPart = 16;
        const std::int64_t parts =
            std::min(wanted / schedule_.parts(), extent(loop) / lanes_ / kMinVectorsInPart);
        if (parts > 1) schedule_.thread(loop, parts);
        break;
      }
      schedule_.thread(loop, extent(loop));
    }
    return count;
  }

  /// If so, cutting a loop further in would repeat that fold in each part.
  bool has_fold_for_each(LoopSet rows) const {
    return std::ranges::any_of(kernel_.nodes, [&](const Node& node) {
      return node.is<Fold>() && node.depends != 0 && (node.depends & ~rows) == 0;
    });
  }

  /// Updates that may collide cannot be shared out, but the rows that they go to can.
  void share_out_target_rows() {
    // Every thread pays this much to skip an update.
    constexpr double kSkippingCost = 12;
    for (const NodeId id : ownable_indices(kernel_, vector_loop_)) {
      const auto updates = static_cast<double>(kernel_.trips(kernel_.nodes[id].depends));
      if (work_.instructions < 2 * kSkippingCost * updates) continue;
      schedule_.owned_index = id;
      schedule_.is_parallel = true;
    }
  }

  // Tiles.

  void thread_all_but(LoopId first, LoopId second) {
    for (const LoopId loop : kernel_.nest) {
      if (loop != first && loop != second) schedule_.thread(loop, extent(loop));
    }
  }

  bool is_far_apart(const Node& load, LoopId along) const {
    return load.is<Load>() &&
           std::abs(kernel_.stride_along(load.index, along).value_or(0)) > kMaxShuffledStride;
  }

  /// The loads whose neighbours lie along `across`, and whose lanes lie far apart.
  std::vector<NodeId> loads_to_transpose(LoopId along, LoopId across) const {
    std::vector<NodeId> loads;
    for (NodeId id = 0; id < std::ssize(kernel_.nodes); ++id) {
      const Node& node = kernel_.nodes[id];
      if (is_far_apart(node, along) && kernel_.stride_along(node.index, across) == 1)
        loads.push_back(id);
    }
    return loads;
  }

  /// A load that is the same all across a tile, such as x[:, -1], is a single column of its array.
  void pack_columns(LoopId along, LoopId across) {
    const LoopSet others = set_of(kernel_.nest) & ~set_of(along) & ~set_of(across);
    for (NodeId id = 0; id < std::ssize(kernel_.nodes) && extent(along) <= kMaxCachedRow; ++id) {
      if (is_far_apart(kernel_.nodes[id], along) &&
          can_stage_ahead(kernel_, id, along, others, /*in_blocks=*/false)) {
        schedule_.stage({id, kStack, kCopied, along});
      }
    }
  }

  /// A gather uses one element of each cache line that it fetches, and a tile uses them all.
  bool tile_transposition() {
    const std::int64_t size = kernel_.trips(set_of(kernel_.nest));
    const bool is_slow =
        work_.has_gathers ||
        (vector_loop_ == kNoLoop && static_cast<double>(size) * kernel_.runs >= kMinTiledScalars);
    if (!is_slow || size < kMinTiledElements || !work_.short_rows.empty() ||
        !is_plain_loop(kernel_))
      return false;
    const int side = std::min(side_, kMaxTileSide);
    // The lanes follow the result's rows, unless those are too short.
    const LoopId along = extent(kernel_.nest.back()) >= side ? kernel_.nest.back() : vector_loop_;
    if (along == kNoLoop || extent(along) < side) return false;
    LoopId across = kNoLoop;
    std::vector<NodeId> loads;
    for (const LoopId loop : kernel_.nest) {
      if (loop == along || extent(loop) < side) continue;
      std::vector<NodeId> own = loads_to_transpose(along, loop);
      if (own.size() <= loads.size()) continue;
      across = loop;
      loads = std::move(own);
    }
    if (across == kNoLoop) return false;
    schedule_.register_lanes = side;
    thread_all_but(across, along);
    schedule_.thread(across, ir::ceil_div(extent(across), side));
    pack_columns(along, across);
    schedule_.split(across, side).vectorise(along, side);
    for (const NodeId id : loads) schedule_.stage({id, kStack, kTransposed, across});
    schedule_.serial(across);
    return true;
  }

  const Kernel& kernel_;
  const Target& target_;
  double waiting_;
  /// The lanes of one register, and so the side of a tile.
  int side_;
  LoopId vector_loop_ = kNoLoop;
  int lanes_ = 1;
  Work work_;
  Schedule schedule_;
};

}  // namespace

Schedule schedule_for_cpu(const Kernel& kernel, const Target& target) {
  Schedule schedule;
  schedule.product = tile_product(kernel, target);
  if (!schedule.product) return CpuScheduler(kernel, target).run();
  schedule.register_lanes = register_lanes(kernel, target);
  schedule.work = schedule.product->work(kernel);
  schedule.is_parallel = schedule.work >= kMinParallelWork && schedule.tasks(kernel) > 1;
  return schedule;
}

}  // namespace weft::lowering
