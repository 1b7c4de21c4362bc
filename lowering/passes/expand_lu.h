// `lu` and `lu_solve` with no library: Gaussian elimination with partial pivoting, as a loop over
// the pivots. The factors have LAPACK's form, so either op can work with the library's other one.
#pragma once

#include <optional>

#include "weft/ir/passes/rewriter.h"
#include "weft/lowering/passes/formulas.h"

namespace weft::lowering {

/// a^T = p l u. Read by rows, `factors` has u^T up to the diagonal and l^T beyond it.
struct Lu {
  Symbol factors;
  /// An i64 column. Step k swapped line k with this one, counted from 0.
  Symbol pivots;

  /// The matrices must not be empty.
  static Lu of(Symbol matrices);

  /// p l^-T b.
  Symbol divide_by_lower(Symbol b) const;
};

std::optional<ir::Vars> expand_lu(ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs);
std::optional<ir::Vars> expand_lu_solve(ir::Rewriter& rewriter, const ir::Op& op,
                                        const ir::Vars& inputs);

}  // namespace weft::lowering
