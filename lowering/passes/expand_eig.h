// `eig` with no library, by the shifted QR algorithm in complex numbers. Rotations of neighbouring
// rows, and of the same columns, first leave only one diagonal below the main one, and then wear
// that away: a = z t z^H. The eigenvectors of the triangle t come from substitution.
//
// The matrices of a batch share each sweep, and each sits out the rotations that it does not need.
// The order of the eigenvalues may differ from LAPACK's.
#pragma once

#include <optional>

#include "weft/ir/passes/rewriter.h"

namespace weft::lowering {

std::optional<ir::Vars> expand_eig(ir::Rewriter& rewriter, const ir::Op& op,
                                   const ir::Vars& inputs);

}  // namespace weft::lowering
