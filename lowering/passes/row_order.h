// An order of a scatter's updates in which the rows of its array can take them side by side. It
// starts with *layers*: the first update of every row, then the second of every row, and so on. The
// updates that are left, of rows with more than there are layers, follow as they came. For the rows
// 0 2 0 1 0 0 and two layers, that is
//
//   0 3 1 | 2 - - | 4 5
//
// For a sparse matrix, this is the hybrid of the ELLPACK and coordinate formats.
#pragma once

#include <cstdint>

#include "weft/lowering/passes/formulas.h"

namespace weft::lowering {

struct RowOrder {
  /// The number of each update in that order. A gap has the count of all updates.
  Symbol updates;
  /// Where in `updates` those that are left end.
  Symbol end;
};

/// `places` has each update's row from 1 on, or 0 for one that is dropped. The order has `length`
/// entries. All are i32.
RowOrder order_by_rows(Symbol places, std::int64_t rows, std::int64_t layers, std::int64_t length);

}  // namespace weft::lowering
