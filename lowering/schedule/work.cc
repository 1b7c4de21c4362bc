#include "weft/lowering/schedule/work.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <set>
#include <utility>

#include "weft/lowering/schedule/rules.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

class WorkEstimate {
 public:
  WorkEstimate(const Kernel& kernel, LoopId vector_loop, int lanes)
      : kernel_(kernel), lanes_(lanes) {
    if (vector_loop != kNoLoop && kernel.extents[vector_loop] >= kMinShortRows) {
      const std::span outer(kernel.nest.begin(), std::ranges::find(kernel.nest, vector_loop) + 1);
      short_rows_ = short_rows(kernel, vector_loop, set_of(outer));
    }
    for (const Rows& rows : short_rows_) {
      total_ += instructions(kernel.loops_in(rows.start), vector_loop) *
                static_cast<double>(cost_of_staging(rows, lanes));
    }
    for (const Root& root : kernel.roots) {
      // Lanes that fold into one element accumulate apart, and so are contiguous too.
      total_ += instructions(root.loops, vector_loop) *
                (is_column(root.slot, root.offset) ? 1 : store_cost(root.offset, vector_loop));
      for (const NodeId id : root.children()) visit(id, vector_loop);
    }
  }

  Work result() && { return {total_, has_gathers_, std::move(short_rows_)}; }

 private:
  double lanes_of(LoopId loop) const {
    return static_cast<double>(std::min<std::int64_t>(lanes_, kernel_.extents[loop]));
  }

  double instructions(LoopSet loops, LoopId vector_loop) const {
    double trips = 1;
    for (LoopId loop = 0; loop < std::ssize(kernel_.extents); ++loop) {
      if (has_loop(loops, loop)) trips *= static_cast<double>(kernel_.extents[loop]);
    }
    return has_loop(loops, vector_loop) ? trips / lanes_of(vector_loop) : trips;
  }

  std::optional<std::int64_t> stride_of(const Affine& offset, LoopId vector_loop) const {
    return vector_loop == kNoLoop ? 0 : kernel_.stride_along(offset, vector_loop);
  }

  bool is_column(int slot, const Affine& offset) const {
    return std::ranges::any_of(short_rows_,
                               [&](const Rows& rows) { return rows.holds(kernel_, slot, offset); });
  }

  double store_cost(const Affine& offset, LoopId vector_loop) {
    const std::optional<std::int64_t> stride = stride_of(offset, vector_loop);
    if (stride == 0 || stride == 1) return 1;
    has_gathers_ = true;
    return 2 * lanes_of(vector_loop);
  }

  double load_cost(const Affine& offset, LoopId vector_loop) {
    const std::optional<std::int64_t> stride = stride_of(offset, vector_loop);
    const bool is_shuffled =
        stride && (*stride < 0 || *stride > 1) && std::abs(*stride) <= kMaxShuffledStride;
    return is_shuffled ? 2 * static_cast<double>(std::abs(*stride))
                       : store_cost(offset, vector_loop);
  }

  void visit(NodeId id, LoopId vector_loop) {
    const Node& node = kernel_.nodes[id];
    if (!has_loop(node.depends, vector_loop)) vector_loop = kNoLoop;
    if (!seen_.emplace(id, vector_loop).second) return;
    const double count = instructions(node.depends, vector_loop);
    const bool reads_memory = node.is<Load>() && !is_column(node.as<Load>()->slot, node.index);
    total_ += count * (reads_memory ? load_cost(node.index, vector_loop) : node.cost());
    if (!node.folded_loops().empty()) {
      constexpr double kHorizontalCost = 8;
      if (vector_loop == kNoLoop) {
        vector_loop = node.folded_loops().back();
        total_ += count * kHorizontalCost;
      }
      total_ += instructions(node.depends | set_of(node.folded_loops()), vector_loop);
    }
    for (const NodeId child : node.children()) visit(child, vector_loop);
  }

  const Kernel& kernel_;
  int lanes_;
  std::vector<Rows> short_rows_;
  double total_ = 0;
  bool has_gathers_ = false;
  std::set<std::pair<NodeId, LoopId>> seen_;
};

}  // namespace

Work estimate_work(const Kernel& kernel, LoopId vector_loop, int lanes) {
  return WorkEstimate(kernel, vector_loop, lanes).result();
}

std::int64_t cost_of_staging(const Rows& rows, int lanes) {
  // lowering/cpu/shuffles.cc says where these come from.
  const std::int64_t shuffles =
      std::min<std::int64_t>(rows.length - 1, std::countr_zero(static_cast<unsigned>(lanes)));
  return (rows.is_read && rows.is_written ? 2 : 1) * rows.length * (1 + shuffles);
}

}  // namespace weft::lowering
