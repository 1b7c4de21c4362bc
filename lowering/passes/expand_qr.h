// `qr` with no library, by Householder's reflections with LAPACK's signs. One loop reflects the
// columns of `a` into those of `r`, and a second applies the reflections to an identity, last
// first:
//
//   a -= tau v (v^H a), where v is 1 on the diagonal and 0 above it
#pragma once

#include <optional>
#include <utility>

#include "weft/ir/passes/rewriter.h"
#include "weft/lowering/passes/formulas.h"

namespace weft::lowering {

/// q and r.
std::pair<Symbol, Symbol> qr_of(Symbol a, bool complete);

std::optional<ir::Vars> expand_qr(ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs);

}  // namespace weft::lowering
