// `det` and `slogdet` of complex matrices with no library: Gaussian elimination with partial
// pivoting, which keeps only the product of the pivots' phases and the sum of their logarithms.
#pragma once

#include <optional>

#include "weft/ir/passes/rewriter.h"

namespace weft::lowering {

std::optional<ir::Vars> expand_complex_determinant(ir::Rewriter& rewriter, const ir::Op& op,
                                                   const ir::Vars& inputs);

}  // namespace weft::lowering
