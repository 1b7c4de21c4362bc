#include "weft/lowering/unrolled/kernel.h"

#include <algorithm>
#include <bit>
#include <map>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "weft/ir/dims.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering::unrolled {
namespace {

using enum Node::Kind;

/// More than most machines have threads.
constexpr std::int64_t kMaxTasks = 256;

void find_live_nodes(Kernel& kernel) {
  const Graph& graph = kernel.graph;
  kernel.uses.resize(graph.size());
  Nodes pending;
  const auto use = [&](NodeId id) {
    if (kernel.uses[id]++ == 0) pending.push_back(id);
  };
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].kind == kStore) use(id);
  }
  while (!pending.empty()) {
    const Node& node = graph[pending.back()];
    pending.pop_back();
    for (const NodeId child : node.children()) use(child);
    if (const NodeId test = graph.loops()[node.scope].test; test >= 0) use(test);
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (kernel.uses[id] > 0) kernel.live.push_back(id);
  }
}

/// A carry may depend on a later node, so this takes several rounds.
void find_varying_nodes(Kernel& kernel) {
  std::vector<bool>& varies = kernel.varies_by_row;
  varies.resize(kernel.graph.size());
  varies[kernel.graph.loops()[kRowLoop].counter] = kernel.rows > 1;
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    for (const NodeId id : kernel.live) {
      if (varies[id]) continue;
      varies[id] = std::ranges::any_of(kernel.graph[id].children(),
                                       [&](NodeId child) -> bool { return varies[child]; });
      has_changed |= varies[id];
    }
  }
}

/// The trips of the loops from `inner` out to `outer`, which is left out.
double trips_between(const Graph& graph, LoopId outer, LoopId inner) {
  double trips = 1;
  for (; inner != outer; inner = graph.loops()[inner].parent) {
    const std::optional<std::int64_t> own = graph.loops()[inner].trips;
    trips *= own ? static_cast<double>(*own) : kAssumedTrips;
  }
  return trips;
}

int instructions_of(const Kernel& kernel, NodeId id) {
  constexpr int kToTranspose = 4, kToGather = 16;
  const Node& node = kernel.graph[id];
  const auto is_irregular = [&](const Affine::Summand& summand) {
    return kernel.varies_by_row[summand.node] && kernel.graph[summand.node].kind != kCounter;
  };
  if (std::ranges::any_of(node.index.summands, is_irregular)) return kToGather;
  if (node.op) return unrolled::instructions_of(*node.op);
  if (node.kind == kLoad || node.kind == kStore) return kernel.varies_by_row[id] ? kToTranspose : 1;
  if (node.kind == kTable || node.kind == kJoin) return static_cast<int>(node.operands.size());
  return node.kind == kConstant || node.kind == kResult || node.kind == kLane ? 0 : 1;
}

void estimate_work(Kernel& kernel) {
  for (const NodeId id : kernel.live) {
    const int own = instructions_of(kernel, id);
    kernel.length += own;
    (kernel.varies_by_row[id] ? kernel.own_work : kernel.shared_work) +=
        own * trips_between(kernel.graph, kRowLoop, kernel.graph[id].scope);
  }
}

/// The trips of a short loop wait for each other, so a block has several vectors to work on.
int choose_lanes(const Kernel& kernel, int vector_lanes) {
  constexpr std::int64_t kMaxVectors = 4, kMinBlocks = 8;
  if (kernel.rows < vector_lanes)
    return static_cast<int>(std::bit_ceil(static_cast<unsigned>(kernel.rows)));
  const bool has_carry =
      std::ranges::any_of(kernel.live, [&](NodeId id) { return kernel.graph[id].kind == kCarry; });
  const std::int64_t vectors =
      std::min({kMaxVectors, kMaxLengthOfVectors / std::max<std::int64_t>(kernel.length, 1),
                kernel.rows / vector_lanes / kMinBlocks});
  if (!has_carry || vectors < 2) return vector_lanes;
  return vector_lanes * static_cast<int>(std::bit_floor(static_cast<std::uint64_t>(vectors)));
}

/// The tapes of one nest of loops are interleaved, so that a trip writes one stretch of memory.
void lay_out_scratch(Kernel& kernel) {
  constexpr std::int64_t kLineBytes = 64;
  const Graph& graph = kernel.graph;
  const auto bytes_of = [&](NodeId id) {
    return static_cast<std::int64_t>(std::bit_ceil(static_cast<unsigned>(kernel.lanes_of(id)))) *
           itemsize(graph[id].dtype);
  };
  const auto reserve = [&](std::int64_t bytes) {
    return std::exchange(kernel.scratch_bytes,
                         kernel.scratch_bytes + ir::ceil_div(bytes, kLineBytes) * kLineBytes);
  };
  kernel.entries.resize(graph.size());
  std::map<std::pair<LoopId, LoopId>, Nodes> tapes;
  for (const NodeId id : kernel.live) {
    const Node& node = graph[id];
    if (node.kind == kTape) tapes[{node.scope, graph[node.operands[0]].scope}].push_back(id);
    if (node.kind != kTable) continue;
    kernel.entries[id] = {reserve(bytes_of(id) * std::ssize(node.operands)), bytes_of(id)};
  }
  for (auto& [nest, ids] : tapes) {
    // The widest come first, so that each is aligned.
    std::ranges::stable_sort(ids, std::greater(), bytes_of);
    std::int64_t stride = 0;
    for (const NodeId id : ids) stride += bytes_of(id);
    stride = ir::ceil_div(stride, bytes_of(ids[0])) * bytes_of(ids[0]);
    std::int64_t offset =
        reserve(stride * static_cast<std::int64_t>(trips_between(graph, nest.first, nest.second)));
    for (const NodeId id : ids) {
      kernel.entries[id] = {std::exchange(offset, offset + bytes_of(id)), stride};
    }
  }
}

}  // namespace

Kernel::Kernel(Graph built, std::int64_t row_count, int vector_lanes)
    : graph(std::move(built)), rows(row_count) {
  find_live_nodes(*this);
  find_varying_nodes(*this);
  estimate_work(*this);
  lanes = choose_lanes(*this, vector_lanes);
  const double work =
      (own_work + shared_work) * static_cast<double>(ir::ceil_div(rows, vector_lanes));
  if (work >= kMinParallelWork) tasks = std::min(rows / block_rows(), kMaxTasks);
  lay_out_scratch(*this);
}

bool Kernel::has_scratch_buffer() const { return scratch_bytes > kMaxScratchOnStack; }

std::string format_as(const Kernel& kernel) {
  if (kernel.rows == 1) return "unrolled kernel";
  return fmt::format("unrolled kernel over {} rows, {} at a time", kernel.rows,
                     kernel.block_rows());
}

std::vector<std::string> describe(const Kernel& kernel) {
  std::set<LoopId> loops;
  for (const NodeId id : kernel.live) loops.insert(kernel.graph[id].scope);
  loops.erase(kRowLoop);
  std::vector<std::string> lines = {
      fmt::format("about {} instructions, in {} tasks with {} bytes of scratch each", kernel.length,
                  kernel.tasks, kernel.scratch_bytes)};
  for (const LoopId loop : loops) {
    const Loop& own = kernel.graph.loops()[loop];
    lines.push_back(fmt::format(
        "loop {} {}{}", loop, own.trips ? fmt::format("of {} trips", *own.trips) : "with a test",
        own.parent == kRowLoop ? "" : fmt::format(" in loop {}", own.parent)));
  }
  return lines;
}

}  // namespace weft::lowering::unrolled
