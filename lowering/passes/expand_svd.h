// `svd` with no library, by the one-sided method of Jacobi and Hestenes. Pairs of columns rotate
// until all are at right angles: a v = b. Their lengths are the singular values. As a^T a is never
// formed, small ones keep their digits.
//
// u comes from a QR of b, and not from dividing by the lengths, so it is orthonormal at any rank.
// The signs of the vectors may differ from LAPACK's.
#pragma once

#include <optional>

#include "weft/ir/passes/rewriter.h"

namespace weft::lowering {

std::optional<ir::Vars> expand_svd(ir::Rewriter& rewriter, const ir::Op& op,
                                   const ir::Vars& inputs);

}  // namespace weft::lowering
