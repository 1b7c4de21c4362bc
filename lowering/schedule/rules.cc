#include "weft/lowering/schedule/rules.h"

#include <algorithm>

#include "weft/lowering/kernel/queries.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

bool is_aligned_vector(const Kernel& kernel, const Affine& offset, LoopId loop, int lanes) {
  return offset.constant % lanes == 0 &&
         std::ranges::all_of(offset.summands, [&](const Affine::Summand& summand) {
           const Node& node = kernel.nodes[summand.node];
           if ((node.depends & set_of(loop)) == 0) return summand.factor % lanes == 0;
           return node.is<LoopIndex>() && summand.factor == 1;
         });
}

}  // namespace

bool can_reorder(const Kernel& kernel) { return kernel.ordered == 0 && !accumulates(kernel); }

bool can_thread(const Kernel& kernel, LoopId loop) {
  // A chunk is a range of the rows that are folded, and has all their columns.
  const auto is_column = [&](const Root& root) {
    return root.accumulates() && has_loop(kernel.loops_in(root.offset), loop);
  };
  return !has_loop(kernel.ordered, loop) && std::ranges::none_of(kernel.roots, is_column);
}

bool can_stage_ahead(const Kernel& kernel, NodeId id, LoopId along, LoopSet bound, bool in_blocks) {
  const Node& node = kernel.nodes[id];
  // A fold would run past the block.
  if (in_blocks && folds_over(kernel, set_of(along))) return false;
  // A fold that was also computed elsewhere, in another order, might disagree with itself.
  const auto varies = [&](const Node& other) {
    return other.is<Fold>() && has_loop(other.depends, along);
  };
  if (!node.is<Load>() && std::ranges::any_of(kernel.nodes, varies)) return false;
  return !node.is_index() && !loads_own_result(kernel) && (node.depends & ~bound) == set_of(along);
}

bool can_vectorise(const Kernel& kernel, LoopId loop) {
  // If all lanes fold into one element, each keeps a total of its own on the stack.
  constexpr std::int64_t kMaxTotalsByLane = 64;
  const auto has_room = [&](const Root& root) {
    const LoopSet along_row =
        root.is_running() ? loops_inside_ordered(kernel) : kernel.loops_in(root.offset);
    return has_loop(along_row, loop) || root.row_size <= kMaxTotalsByLane;
  };
  // Updates are applied one lane after the other, which keeps the order of the innermost loop.
  const bool keeps_order =
      !has_loop(kernel.ordered, loop) || (kernel.roots[0].updates() && loop == kernel.nest.back());
  return keeps_order && std::ranges::all_of(kernel.roots, has_room);
}

std::vector<Rows> short_rows(const Kernel& kernel, LoopId vector_loop, LoopSet outer) {
  std::vector<Rows> all = find_rows(kernel, outer);
  std::erase_if(all, [&](const Rows& rows) {
    return rows.length > kMaxShortRow ||
           kernel.stride_along(rows.start, vector_loop) != rows.length;
  });
  return all;
}

std::vector<NodeId> ownable_indices(const Kernel& kernel, LoopId vector_loop) {
  std::vector<NodeId> found;
  if (kernel.ordered == 0) return found;
  const Affine& offset = kernel.roots.front().offset;
  for (const auto [id, factor] : offset.summands) {
    const Node& index = kernel.nodes[id];
    const Range within_row = kernel.range_of(offset - Affine::of(id) * factor);
    if (index.is<DynamicIndex>() && index.depends != 0 && !has_loop(index.depends, vector_loop) &&
        within_row.high - within_row.low < factor) {
      found.push_back(id);
    }
  }
  return found;
}

bool can_move_vectors(const Kernel& kernel, LoopId loop, int lanes) {
  const std::vector<Access> accesses = accesses_in(kernel, set_of(loop));
  if (accesses.empty() || kernel.roots[0].updates() || kernel.roots[0].is_running()) return false;
  return std::ranges::all_of(accesses, [&](const Access& access) {
    return lanes * itemsize(access.dtype) <= kVectorBytes &&
           is_aligned_vector(kernel, access.offset, loop, lanes);
  });
}

std::vector<Rows> adjoining_rows(const Kernel& kernel, std::span<const LoopId> threaded) {
  const auto adjoin = [&](const Rows& rows) {
    for (std::size_t i = 0; i < threaded.size(); ++i) {
      const std::int64_t dense = rows.length * kernel.trips(set_of(threaded.subspan(i + 1)));
      if (kernel.stride_along(rows.start, threaded[i]) != dense) return false;
    }
    return true;
  };
  const auto has_other_use = [&](const Rows& rows) {
    return std::ranges::any_of(kernel.nodes, [&](const Node& node) {
      return node.loads(rows.slot) && !rows.holds(kernel, rows.slot, node.index);
    });
  };
  std::vector<Rows> all = find_rows(kernel, set_of(threaded));
  std::erase_if(all, [&](const Rows& rows) {
    return (rows.is_read && rows.is_written) || !adjoin(rows) || has_other_use(rows);
  });
  return all;
}

std::vector<Access> accesses_in(const Kernel& kernel, LoopSet loops) {
  std::vector<Access> accesses;
  const auto add = [&](const Affine& offset, DType dtype) {
    if ((kernel.loops_in(offset) & loops) != 0) accesses.push_back({offset, dtype});
  };
  for (const Node& node : kernel.nodes) {
    if (node.is<Load>()) add(node.index, node.dtype);
  }
  for (const Root& root : kernel.roots) add(root.offset, kernel.nodes[root.value].dtype);
  return accesses;
}

bool straddles_sectors(const Kernel& kernel, const Access& access, LoopId loop) {
  return kernel.stride_along(access.offset, loop) == 1 &&
         !is_aligned_vector(kernel, access.offset, loop, sector_elements(access.dtype));
}

}  // namespace weft::lowering
