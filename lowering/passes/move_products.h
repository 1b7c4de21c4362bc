// A recurrent network multiplies a few rows by a large weight at each step, which is bound by
// reading the weight. Its gradient adds a product as large as the weight to a sum at each step.
// Products that no later step waits for are done for all steps at once instead:
//
//   for t:  h = f(x[t] w + h u)               xw = x w;  for t:  h = f(xw[t] + h u)
//   for t:  dw += x[t]' g;  dx[t] = g w'      for t:  gs[t] = g;  dw += x' gs;  dx = gs w'
#pragma once

#include "weft/ir/program.h"

namespace weft::lowering {

/// Scans must still have their xs and ys.
ir::Program move_products_out_of_scans(const ir::Program& program);

}  // namespace weft::lowering
