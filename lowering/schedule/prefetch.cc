#include "weft/lowering/schedule/prefetch.h"

#include <algorithm>
#include <optional>
#include <set>

#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

/// Enough to cover the latency of memory, and little enough to stay in the cache until it is used.
constexpr std::int64_t kMinDistance = 2048, kMaxDistance = 64 << 10;

/// The innermost loop, if the loops of the offset walk through a buffer in order.
std::optional<LoopId> streaming_loop(const Kernel& kernel, const Affine& offset) {
  std::vector<Affine::Summand> summands = offset.summands;
  std::erase_if(summands, [&](const Affine::Summand& summand) {
    return kernel.nodes[summand.node].depends == 0;
  });
  std::ranges::sort(summands, {}, &Affine::Summand::factor);
  std::int64_t covered = 1;
  for (const auto [id, factor] : summands) {
    if (!kernel.nodes[id].is<LoopIndex>() || factor != covered) return std::nullopt;
    covered *= kernel.trips(kernel.nodes[id].depends);
  }
  if (summands.empty()) return std::nullopt;
  return kernel.nodes[summands[0].node].as<LoopIndex>()->loop;
}

/// A long row at a place that is known at run time, as of a scan's xs or ys, counts as its whole
/// array. It is as unlikely to be in the cache. A long row of a cold buffer is not there either.
std::int64_t bytes_of_stream(const Kernel& kernel, int slot, const Affine& offset, DType dtype) {
  constexpr std::int64_t kMinRowBytes = 8 * kMinDistance;
  const std::int64_t walked = kernel.trips(kernel.loops_in(offset)) * itemsize(dtype);
  if (walked < kMinRowBytes) return walked;
  const auto [low, high] = kernel.range_of(offset);
  return kernel.cold_slots.contains(slot) ? kMinPrefetchedBytes
                                          : (high + 1 - low) * itemsize(dtype);
}

/// The buffers that the kernel walks through once, all as part of the pass of the roots.
std::vector<Prefetch> find_streams(const Kernel& kernel) {
  std::vector<Prefetch> streams;
  const auto consider = [&](int slot, DType dtype, const Affine& offset) {
    const std::optional<LoopId> loop = streaming_loop(kernel, offset);
    if (loop && bytes_of_stream(kernel, slot, offset, dtype) >= kMinPrefetchedBytes / 4 &&
        std::ranges::count(streams, slot, &Prefetch::slot) == 0) {
      streams.push_back({kRootsPass, *loop, slot, dtype, offset});
    }
  };
  for (const Node& node : kernel.nodes) {
    if (const Load* load = node.as<Load>()) consider(load->slot, node.dtype, node.index);
  }
  for (const Root& root : kernel.roots) {
    if (!root.accumulates()) consider(root.slot, kernel.nodes[root.value].dtype, root.offset);
  }
  return streams;
}

/// The instructions in one trip of a pass over `loop` that computes these nodes.
int pass_cost(const Kernel& kernel, std::vector<NodeId> open, LoopId loop) {
  int cost = 0;
  for (std::set<NodeId> seen; !open.empty();) {
    const NodeId id = open.back();
    open.pop_back();
    const Node& node = kernel.nodes[id];
    if ((node.depends & set_of(loop)) == 0 || !seen.insert(id).second) continue;
    cost += node.cost();
    open.insert(open.end(), node.operands.begin(), node.operands.end());
  }
  return cost;
}

/// Of the reductions along a stream's rows, the one with the most work for each stream it fetches.
std::optional<NodeId> roomiest_reduction(const Kernel& kernel, const Prefetch& stream,
                                         std::span<const Prefetch> all) {
  std::optional<NodeId> best;
  double best_room = 0;
  for (NodeId id = 0; id < std::ssize(kernel.nodes); ++id) {
    const Node& node = kernel.nodes[id];
    if (!node.is<Fold>() || node.as<Fold>()->loops != std::vector{stream.loop} ||
        (node.depends | set_of(stream.loop)) != kernel.loops_in(stream.offset)) {
      continue;
    }
    const double room = (1.0 + pass_cost(kernel, node.operands, stream.loop)) /
                        static_cast<double>(1 + std::ranges::count(all, id, &Prefetch::pass));
    if (room <= best_room) continue;
    best = id;
    best_room = room;
  }
  return best;
}

}  // namespace

std::vector<Prefetch> plan_prefetches(const Kernel& kernel) {
  std::vector<Prefetch> streams = find_streams(kernel);
  std::int64_t bytes = 0;
  for (const Prefetch& stream : streams) {
    bytes += bytes_of_stream(kernel, stream.slot, stream.offset, stream.dtype);
  }
  if (bytes < kMinPrefetchedBytes) return {};
  for (Prefetch& stream : streams) {
    std::int64_t distance = kMinDistance / itemsize(stream.dtype);
    const std::int64_t row = kernel.extents[stream.loop];
    const bool is_written = std::ranges::count(kernel.roots, stream.slot, &Root::slot) > 0;
    const std::optional<NodeId> reduction = roomiest_reduction(kernel, stream, streams);
    if (reduction && row * itemsize(stream.dtype) <= kMaxDistance) {
      if (!is_written) stream.pass = *reduction;
      distance = std::max(distance, row);
    }
    stream.offset = stream.offset + distance;
  }
  return streams;
}

}  // namespace weft::lowering
