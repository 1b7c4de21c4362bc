// The determinants and cofactors of small matrices have closed forms, which are elementwise.
#pragma once

#include <optional>

#include "weft/ir/passes/rewriter.h"

namespace weft::lowering {

inline constexpr int kMaxClosedFormRows = 3;

/// Expands `det` or `cofactors`. Gives nothing for larger matrices than that.
std::optional<ir::Vars> expand_determinant(ir::Rewriter& rewriter, const ir::Op& op,
                                           const ir::Vars& inputs);

}  // namespace weft::lowering
