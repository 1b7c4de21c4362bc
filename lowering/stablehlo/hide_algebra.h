// XLA rewrites floats as if they were real numbers. It multiplies by the reciprocal of a divisor
// that many elements share, so 41 / 41 is not 1. It also makes x of x + 0, of log(exp(x)) and of x
// + 1e9 - 1e9. A `select` that changes nothing hides such a pattern, and unlike a barrier it fuses:
//
//   c = log b    becomes    c = log (select (b == b) b nan),    if b = exp a
#pragma once

#include "weft/ir/program.h"

namespace weft::lowering::stablehlo {

/// It must follow `expand_functions`, whose formulas rely on it.
ir::Program hide_algebra(const ir::Program& program);

}  // namespace weft::lowering::stablehlo
