// `det` and `slogdet` of complex matrices, from the pivots of LAPACK's LU. Internal.
#pragma once

#include "weft/ir/primitives/checks.h"

namespace weft::ir {

void evaluate_complex_determinant(const Op& op, Views operands, Views results);

}  // namespace weft::ir
