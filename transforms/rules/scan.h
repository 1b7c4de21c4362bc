// The parts of reverse mode through `scan` that serve for `while` too. Internal.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "weft/transforms/rules/nested.h"

namespace weft::detail {

/// Something for each operand of a scan, by group. `rows` are the xs, of which each step gets one
/// row.
template <class Item>
struct ScanOperands {
  std::vector<Item> constants, carries, rows;

  std::vector<Item> flat() const { return joined(constants, carries, rows); }
};

template <class List>
ScanOperands<typename List::value_type> grouped(const ir::Scan& params, const List& operands) {
  return {.constants = before(operands, params.constants),
          .carries = part(operands, params.constants, params.carries),
          .rows = from(operands, params.constants + params.carries)};
}

/// Runs the steps of a scan, or some of them. Absent operands do not count.
using ScanRunner =
    std::function<Arrays(const ir::Scan&, const Traced& body, const Arrays& operands)>;

/// A scan whose known part has run, and the scan that is left. Residuals are the values that the
/// second needs from the first.
struct SplitScan {
  Arrays known_results;
  /// The residuals that are the same at every step, and those that have a row for each.
  Arrays invariant_residuals, saved_rows;
  ir::Scan params;
  ir::Program body;

  /// The operands of the scan that is left, from the unknown ones of the whole scan. `as_item`
  /// makes a residual into one like those.
  template <class Item, class AsItem>
  std::vector<Item> operands(const std::vector<Item>& unknown, const AsItem& as_item) const {
    return joined(each(invariant_residuals, as_item), unknown, each(saved_rows, as_item));
  }
};
/// Runs the known part of a scan's body, on the operands that are not flagged as `unknown`.
SplitScan split_scan(const ir::Scan& params, const Split& body, const Mask& unknown,
                     const Arrays& known_operands, const ScanRunner& run);

/// The cotangents of a linear scan's operands.
Arrays transpose_steps(const ir::Scan& forward, const ir::Program& linear,
                       std::span<const Array> cotangents, std::span<const LinearOperand> operands,
                       const ScanRunner& run);

}  // namespace weft::detail
