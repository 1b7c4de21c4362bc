#include "weft/lowering/schedule/kept_rows.h"

#include <algorithm>
#include <set>

#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

/// By node: whether it is costly, and more than one pass needs it.
std::vector<bool> find_costly_and_shared(const Kernel& kernel) {
  constexpr int kCostly = 8;
  // Who reads each node: a fold or a kept node, by its number, or one of these.
  constexpr int kNobody = -1, kRoots = -2, kSeveral = -3;
  std::vector<int> reader(kernel.nodes.size(), kNobody);
  const auto note = [&](NodeId id, int one) {
    reader[id] = reader[id] == kNobody || reader[id] == one ? one : kSeveral;
  };
  for (const Root& root : kernel.roots) note(root.value, kRoots);

  std::vector<bool> is_kept(kernel.nodes.size());
  for (auto id = static_cast<NodeId>(kernel.nodes.size()) - 1; id >= 0; --id) {
    const Node& node = kernel.nodes[id];
    is_kept[id] = reader[id] == kSeveral && node.cost() >= kCostly;
    // What only a kept node reads is needed just once, even if that node is used again.
    const int for_children = node.is<Fold>() || is_kept[id] ? id : reader[id];
    for (const NodeId child : node.children()) note(child, for_children);
  }
  return is_kept;
}

bool has_room_for_row(const Kernel& kernel, const Schedule& schedule, const Node& fold) {
  const Level* vector = schedule.find(Level::Kind::kVector);
  const int width = vector && has_loop(fold.depends, vector->loop)
                        ? schedule.vector_length(vector->size, kernel.extents[vector->loop])
                        : 1;
  return fold.folded_loops().size() == 1 &&
         kernel.extents[fold.folded_loops()[0]] * width <= kMaxCachedRow;
}

}  // namespace

std::vector<Stage> rows_worth_keeping(const Kernel& kernel, const Schedule& schedule) {
  constexpr int kMaxRowsOfFold = 4;
  const std::vector<bool> is_worth_keeping = find_costly_and_shared(kernel);
  std::vector<Stage> stages;
  std::set<NodeId> kept;
  for (const Node& fold : kernel.nodes) {
    if (!has_room_for_row(kernel, schedule, fold)) continue;
    const LoopId loop = fold.folded_loops()[0];
    const int depth = schedule.depth_of(fold.depends);
    int rows = 0;
    std::set<NodeId> seen = kept;
    for (std::vector<NodeId> open = fold.operands; !open.empty() && rows < kMaxRowsOfFold;) {
      const NodeId id = open.back();
      open.pop_back();
      const Node& node = kernel.nodes[id];
      if (!has_loop(node.depends, loop) || node.is<Fold>() || !seen.insert(id).second) continue;
      if (is_worth_keeping[id]) {
        stages.push_back({id, Stage::Memory::kStack, Stage::Fill::kAsComputed, loop, depth});
        kept.insert(id);
        ++rows;
      } else {
        open.insert(open.end(), node.operands.begin(), node.operands.end());
      }
    }
  }
  return stages;
}

}  // namespace weft::lowering
