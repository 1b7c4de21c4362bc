// `eigh` with no library, by Jacobi's method. A rotation of two rows and the same two columns makes
// the element between them 0, and sweeps over all pairs go on until the matrix is diagonal.
//
// The signs of the eigenvectors may differ from LAPACK's.
#pragma once

#include <optional>

#include "weft/ir/passes/rewriter.h"

namespace weft::lowering {

std::optional<ir::Vars> expand_eigh(ir::Rewriter& rewriter, const ir::Op& op,
                                    const ir::Vars& inputs);

}  // namespace weft::lowering
