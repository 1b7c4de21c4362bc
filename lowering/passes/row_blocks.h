// Turns a loop over all rows at once into a loop over blocks of rows, each with a loop of its own:
//
//   for (t...) c = f(c, xs[t])       for (row = 0; row < rows; row += 64) {
//                                      c = start[row : row + 64]
//                                      for (t...) c = f(c, xs[t, row : row + 64])
//                                      result[row : row + 64] = c
//                                    }
//
// The outer loop has the form that ir/analysis/independent_trips.h recognises.
#pragma once

#include <optional>
#include <vector>

#include "weft/ir/passes/cut.h"

namespace weft::lowering {

/// How an operand is made by views. A block repeats them, so the whole array is never stored.
struct Views {
  /// Without one, the first op takes no operand, as a constant does.
  std::optional<ir::Var> source;
  std::vector<ir::Op> ops = {};
};

/// A `while`, or a `scan` that has been expanded.
struct LoopOverRows {
  ir::Op op;
  ir::OpLabels labels;
  /// Its units are the rows, and a part is a block.
  ir::Cut cut;
  /// By operand.
  std::vector<Views> operands;
  /// By result: the permutation of its axes in which it is best stored.
  std::vector<Dims> layouts;
  /// By result: whether it is one of sums_over_rows.h. Only blocks of one row may have any.
  detail::Mask is_sum;

  bool comes_from_blocks(std::size_t result) const {
    return is_sum[result] || cut.axis_in(labels.results[result]) >= 0;
  }
};

/// A program from the operands' sources, which have these types, to the results that come from
/// blocks.
ir::Program in_row_blocks(const LoopOverRows& loop, std::span<const ir::Type> sources);

}  // namespace weft::lowering
