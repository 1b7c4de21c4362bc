// Derivative rules see one op at a time, and so leave arithmetic that their neighbours have done:
//
//   the slope of 1 / x         (1 / x) / x    becomes  (1 / x) (1 / x)
//   of y / r, r = sqrt(x)      (y / r) / r    becomes  (y / r) (1 / r)
//   of that r                  0.5 / r        becomes  0.5 (1 / r), if 1 / r is there anyway
//   of a square, summed        sum(x + x)     becomes  sum(x) + sum(x)
//
// The first two round once more. A root's reciprocal is always in range, so none overflows sooner.
#pragma once

#include "weft/ir/program.h"

namespace weft::lowering {

/// It leaves dead code behind.
ir::Program cheaper_slopes(const ir::Program& program);

}  // namespace weft::lowering
