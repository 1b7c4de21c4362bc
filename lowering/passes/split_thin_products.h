// In x w with a few rows of x, threads would share out the columns, and each would read a short
// piece of every row of w. Memory serves that at little more than half its speed, because the
// processor fetches ahead into the neighbour's piece. So the sum is cut into a batch of parts, each
// of which has whole rows of w:
//
//   sum(x[m, k, 1] * w[k, n], k)   becomes   sum(sum(x[m, p, k / p, 1] * w[p, k / p, n], k / p), p)
//
// Shapes alone decide the parts, so the number of threads does not change the result.
#pragma once

#include "weft/ir/program.h"

namespace weft::lowering {

/// For a CPU, once `dot`s have been expanded. It leaves dead code behind.
ir::Program split_thin_products(const ir::Program& program);

}  // namespace weft::lowering
