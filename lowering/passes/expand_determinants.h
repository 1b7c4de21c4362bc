// The determinants and cofactors of small matrices have closed forms, which are elementwise.
#pragma once

#include <optional>

#include "weft/ir/passes/rewriter.h"

namespace weft::lowering {

/// Expands `det` or `cofactors`. Gives nothing for matrices beyond 3 x 3.
std::optional<ir::Vars> expand_determinant(ir::Rewriter& rewriter, const ir::Op& op,
                                           const ir::Vars& inputs);

}  // namespace weft::lowering
