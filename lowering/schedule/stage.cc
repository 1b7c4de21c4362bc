#include "weft/lowering/schedule/stage.h"

#include <algorithm>

#include "weft/lowering/kernel/queries.h"

namespace weft::lowering {
namespace {

/// `rows` with the start and the length that this offset gives them.
std::optional<Rows> rows_at(const Kernel& kernel, LoopSet outer, Rows rows, const Affine& offset) {
  for (const auto [id, factor] : offset.summands) {
    if (!kernel.nodes[id].is<LoopIndex>()) return std::nullopt;
    if ((kernel.nodes[id].depends & outer) != 0) rows.start.summands.push_back({id, factor});
  }
  const Range columns = kernel.range_of(offset - rows.start);
  rows.start.constant = columns.low;
  rows.length = columns.high - columns.low + 1;
  // Inside a fold that runs one of the outer loops again, the same offset means another row.
  if (rows.length == 1 || folds_over(kernel, kernel.loops_in(rows.start))) return std::nullopt;
  return rows;
}

}  // namespace

bool Rows::holds(const Kernel& kernel, int some_slot, const Affine& offset) const {
  if (some_slot != slot) return false;
  const Affine column = offset - start;
  const Range range = kernel.range_of(column);
  return (kernel.loops_in(column) & kernel.loops_in(start)) == 0 && range.low >= 0 &&
         range.high < length;
}

std::vector<Rows> find_rows(const Kernel& kernel, LoopSet outer) {
  std::vector<Rows> found;
  if (kernel.roots[0].updates() || loads_own_result(kernel)) return found;
  for (const Node& node : kernel.nodes) {
    const Load* load = node.as<Load>();
    if (!load) continue;
    const std::optional<Rows> rows =
        rows_at(kernel, outer, {load->slot, node.dtype, {}, 0, true, false}, node.index);
    const auto is_same = [&](const Rows& known) {
      return known.slot == rows->slot && known.start == rows->start && known.length == rows->length;
    };
    if (rows && std::ranges::none_of(found, is_same)) found.push_back(*rows);
  }
  for (const Root& root : kernel.roots) {
    const DType dtype = kernel.nodes[root.value].dtype;
    const std::optional<Rows> rows =
        rows_at(kernel, outer, {root.slot, dtype, {}, 0, root.accumulates(), true}, root.offset);
    if (rows && kernel.trips(kernel.loops_in(root.offset) & ~outer) == rows->length)
      found.push_back(*rows);
  }
  return found;
}

}  // namespace weft::lowering
