// The error and gamma functions of f32 and f64, from the polynomials of lowering/codegen/math.
// Those formulas need a fused multiplication and addition, which StableHLO lacks, and these do not.
#pragma once

#include <cstdint>

#include "weft/lowering/passes/formulas.h"

namespace weft::lowering::stablehlo {

Symbol erf(Symbol x);
Symbol erfc(Symbol x);
Symbol erfinv(Symbol x);

Symbol lgamma(Symbol x);
/// Derivative `order + 1` of lgamma.
Symbol polygamma(std::int64_t order, Symbol x);

}  // namespace weft::lowering::stablehlo
