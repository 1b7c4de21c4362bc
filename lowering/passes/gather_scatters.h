// A CPU applies a scatter's updates one after the other, because any two may collide. In a loop
// whose indices never change, as in an iterative solver, it can find out once which updates each
// row gets (row_order.h). At each trip the rows then fetch their own, in vectors and in threads:
//
//   for i:  y[row[i]] += v[i] * x[column[i]]
//
// becomes
//
//   for r:  y[r] += v0[r] * x[column0[r]] + v1[r] * x[column1[r]] + ...
//
// A row still takes its updates in the order in which they were written, sorted or not.
#pragma once

#include "weft/ir/program.h"

namespace weft::lowering {

/// Scans must have been expanded.
ir::Program gather_constant_scatters(const ir::Program& program);

}  // namespace weft::lowering
