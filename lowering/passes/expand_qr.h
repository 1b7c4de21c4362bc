// `qr` with no library, by Householder's reflections with LAPACK's signs. One loop reflects the
// columns of `a` into those of `r`, and a second applies the reflections to an identity, last
// first:
//
//   a -= tau v (v^T a), where v is 1 on the diagonal and 0 above it
#pragma once

#include <optional>

#include "weft/ir/passes/rewriter.h"

namespace weft::lowering {

std::optional<ir::Vars> expand_qr(ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs);

}  // namespace weft::lowering
