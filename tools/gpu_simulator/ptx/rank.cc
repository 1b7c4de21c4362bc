// Ranks ops in reverse postorder, with a loop's body before whatever follows the loop. If the lanes
// of lowest rank always go first, those that are ahead wait where the others will come by.
#include <algorithm>
#include <utility>

#include "tools/gpu_simulator/ptx/program.h"

namespace gpu_simulator::ptx {
namespace {

using Node = std::uint32_t;
using Graph = std::vector<std::vector<Node>>;

Graph successors_of(const Kernel& kernel) {
  Graph graph(kernel.ops.size());
  for (Node node = 0; node < graph.size(); ++node) {
    const Op& op = kernel.ops[node];
    if (op.kind == Op::Kind::kBranch) graph[node] = {op.target};
    if (op.kind == Op::Kind::kIndexedBranch) graph[node] = kernel.branch_tables[op.target];
    const bool leaves = !graph[node].empty() || op.kind == Op::Kind::kExit;
    if (!leaves || op.guard != kNoReg) graph[node].push_back(node + 1);
  }
  return graph;
}

std::vector<Node> reverse_postorder_ranks(const Graph& graph) {
  std::vector<Node> ranks(graph.size());
  std::vector<bool> is_seen(graph.size());
  std::vector<std::pair<Node, std::size_t>> stack = {{0, 0}};
  is_seen[0] = true;
  for (Node next_rank = graph.size(); !stack.empty();) {
    auto& [node, edge] = stack.back();
    if (edge == graph[node].size()) {
      ranks[node] = next_rank--;
      stack.pop_back();
    } else if (const Node successor = graph[node][edge++]; !is_seen[successor]) {
      is_seen[successor] = true;
      stack.emplace_back(successor, 0);
    }
  }
  return ranks;
}

/// How many loops each node is in. An edge to a lower rank closes a loop.
std::vector<int> loop_depths(const Graph& graph) {
  const std::vector<Node> ranks = reverse_postorder_ranks(graph);
  Graph predecessors(graph.size());
  for (Node node = 0; node < graph.size(); ++node) {
    for (const Node successor : graph[node]) predecessors[successor].push_back(node);
  }
  std::vector<int> depths(graph.size());
  std::vector<Node> last_header(graph.size(), UINT32_MAX);
  for (Node header = 0; header < graph.size(); ++header) {
    if (ranks[header] == 0) continue;  // It cannot be reached.
    for (std::vector<Node> pending = predecessors[header]; !pending.empty();) {
      const Node node = pending.back();
      pending.pop_back();
      if (ranks[node] < ranks[header] || std::exchange(last_header[node], header) == header)
        continue;
      ++depths[node];
      pending.insert(pending.end(), predecessors[node].begin(), predecessors[node].end());
    }
  }
  return depths;
}

}  // namespace

void rank_ops(Kernel& kernel) {
  Graph graph = successors_of(kernel);
  const std::vector<int> depths = loop_depths(graph);
  // What the search visits first comes last, and that should be the way out of a loop.
  for (std::vector<Node>& successors : graph) {
    if (successors.size() > 1) std::ranges::sort(successors, {}, [&](Node n) { return depths[n]; });
  }
  const std::vector<Node> ranks = reverse_postorder_ranks(graph);
  for (Node node = 0; node < graph.size(); ++node) kernel.ops[node].rank = ranks[node];
}

}  // namespace gpu_simulator::ptx
