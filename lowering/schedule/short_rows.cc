#include "weft/lowering/schedule/short_rows.h"

#include <algorithm>
#include <optional>

#include "weft/lowering/cpu/shuffles.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

using enum Node::Kind;

bool has_only_counters(const Kernel& kernel, const Affine& offset) {
  return std::ranges::all_of(offset.summands, [&](const Affine::Summand& summand) {
    return kernel.nodes[summand.node].kind == kLoop;
  });
}

/// `access`, completed, if the offset goes from end to end of rows that adjoin.
std::optional<ShortRows> rows_of(const Kernel& kernel, LoopId vector_loop, ShortRows access,
                                 const Affine& offset) {
  if (!has_only_counters(kernel, offset)) return std::nullopt;
  const LoopSet outer =
      set_of({kernel.nest.begin(), std::ranges::find(kernel.nest, vector_loop) + 1});
  for (const auto [id, factor] : offset.summands) {
    if ((kernel.nodes[id].depends & outer) != 0) access.start.summands.push_back({id, factor});
  }
  const Range columns = kernel.range_of(offset - access.start);
  access.start.constant = columns.low;
  access.length = columns.high - columns.low + 1;
  // Inside a reduction that reuses one of the outer loops, the same offset means another row.
  const auto rebinds = [&](const Node& node) {
    return node.kind == kReduce && (set_of(node.loops) & kernel.loops_in(access.start)) != 0;
  };
  const bool is_short = access.length > 1 && access.length <= kMaxShortRow;
  if (!is_short || kernel.stride_along(offset, vector_loop) != access.length ||
      std::ranges::any_of(kernel.nodes, rebinds)) {
    return std::nullopt;
  }
  return access;
}

}  // namespace

std::int64_t ShortRows::cost(std::int64_t lanes) const {
  return (is_read && is_written ? 2 : 1) * (length + shuffles_to_transpose(length, lanes));
}

std::vector<ShortRows> find_short_rows(const Kernel& kernel, LoopId vector_loop) {
  std::vector<ShortRows> found;
  const auto reads_own_result = [](const Node& n) { return n.kind == kLoad && !n.loops.empty(); };
  if (kernel.extents[vector_loop] < kMinShortRows || kernel.roots[0].atomic ||
      std::ranges::any_of(kernel.nodes, reads_own_result)) {
    return found;
  }
  for (const Node& node : kernel.nodes) {
    if (node.kind != kLoad || rows_holding(found, kernel, node.slot, node.index)) continue;
    const ShortRows access{node.slot, node.dtype, {}, 0, true, false};
    if (const auto rows = rows_of(kernel, vector_loop, access, node.index)) found.push_back(*rows);
  }
  // A root's offsets fill its buffer, so none of a block's elements is left unwritten.
  for (const Root& root : kernel.roots) {
    const ShortRows access{root.slot, kernel.nodes[root.value].dtype, {},
                           0,         root.combiner != nullptr,       true};
    if (const auto rows = rows_of(kernel, vector_loop, access, root.offset)) found.push_back(*rows);
  }
  return found;
}

const ShortRows* rows_holding(std::span<const ShortRows> all, const Kernel& kernel, int slot,
                              const Affine& offset) {
  const auto holds = [&](const ShortRows& rows) {
    if (rows.slot != slot) return false;
    const Affine column = offset - rows.start;
    const Range range = kernel.range_of(column);
    return (kernel.loops_in(column) & kernel.loops_in(rows.start)) == 0 && range.low >= 0 &&
           range.high < rows.length;
  };
  const auto found = std::ranges::find_if(all, holds);
  return found == all.end() ? nullptr : &*found;
}

}  // namespace weft::lowering
