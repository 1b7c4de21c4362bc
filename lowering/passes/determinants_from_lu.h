// `det`, `slogdet` and `cofactors` of any size with no library, from the factors of expand_lu.h.
//
// They are products of many numbers, of which a part may leave the range although the whole does
// not. So the work is done in f64, rows and columns of extreme size are first scaled by powers of
// two, and the product of the pivots keeps its exponent apart.
#pragma once

#include <optional>

#include "weft/ir/passes/rewriter.h"

namespace weft::lowering {

/// Takes the closed forms of expand_determinants.h where there are some.
std::optional<ir::Vars> expand_any_determinant(ir::Rewriter& rewriter, const ir::Op& op,
                                               const ir::Vars& inputs);

}  // namespace weft::lowering
