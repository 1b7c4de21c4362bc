// `triangular_solve` with no library. Each row of the solution follows from those already known:
//
//   x[i] = (b[i] - the sum over the known j of a[i,j] x[j]) / a[i,i]
#pragma once

#include <optional>

#include "weft/ir/factorisations.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/lowering/passes/formulas.h"

namespace weft::lowering {

/// A formula for each row up to `kMaxUnrolledRows`, and else a loop over the rows.
Symbol solve_triangular(const ir::Solve& solve, Symbol a, Symbol b);

std::optional<ir::Vars> expand_triangular_solve(ir::Rewriter& rewriter, const ir::Op& op,
                                                const ir::Vars& inputs);

}  // namespace weft::lowering
