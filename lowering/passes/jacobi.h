// Jacobi's rotations, with which `eigh` and `svd` are expanded. A sweep over all pairs of n rows
// has n rounds. In round r, row i pairs with row (r - i) mod n, so that half of the rows rotate
// with the other half at once.
#pragma once

#include "weft/lowering/passes/formulas.h"

namespace weft::lowering {

/// The error is squared by each sweep, so about ten do.
inline constexpr int kMaxJacobiSweeps = 60;

/// The pairs of one round. Each column here has an element for each row.
struct Pairing {
  Symbol partner, is_first, is_paired;

  static Pairing of(Symbol matrices, Symbol round);

  Symbol of_partners(Symbol rows) const { return lines_at(rows, Along::kRows, partner); }
  /// Both rows of a pair must find the same angle, so the second takes the first's conjugate.
  Symbol agreed(Symbol couplings) const;
};

struct Rotations {
  Pairing pairs;
  Symbol phase, sine, tangent_of_half;
  /// The real diagonal afterwards.
  Symbol diagonal;

  /// Those that zero the `agreed` couplings of a Hermitian matrix, in the rows that are flagged.
  static Rotations zeroing(const Pairing& pairs, Symbol diagonal, Symbol couplings, Symbol flags);

  Symbol of_rows(Symbol matrices) const;
};

/// For each element of a column, its place in ascending order.
Symbol ranks_of(Symbol column);
/// Row i of each matrix becomes its column `ranks[i]`.
Symbol as_sorted_columns(Symbol rows, Symbol ranks);

}  // namespace weft::lowering
