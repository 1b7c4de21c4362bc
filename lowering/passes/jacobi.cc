#include "weft/lowering/passes/jacobi.h"

#include "weft/ir/dims.h"
#include "weft/lowering/passes/matrix_formulas.h"

namespace weft::lowering {

using enum Along;

Pairing Pairing::of(Symbol matrices, Symbol round) {
  const Symbol i = row_numbers(matrices);
  const auto n = static_cast<double>(count_lines(matrices, kRows));
  const Symbol partner = choice(round < i, round + n, round) - i;
  return {partner, i < partner, i.apply(ir::kNotEqual, partner)};
}

Symbol Pairing::agreed(Symbol couplings) const {
  return choice(is_first, couplings, conjugate(of_partners(couplings)));
}

Rotations Rotations::zeroing(const Pairing& pairs, Symbol diagonal, Symbol couplings,
                             Symbol flags) {
  const Symbol zero = diagonal.constant(0), one = diagonal.constant(1);
  const Symbol between = choice(flags, magnitude(couplings), one);
  const Symbol theta = (pairs.of_partners(diagonal) - diagonal) / (between * 2);
  const Symbol steepness = theta.apply(ir::kAbs);
  const Symbol root = choice(steepness < 0x1p30, (theta * theta + 1).apply(ir::kSqrt), steepness);
  const Symbol size = one / (steepness + root);
  const Symbol is_positive = choice(theta.equals(0), pairs.is_first, zero < theta);
  const Symbol tangent = choice(flags, choice(is_positive, size, size.apply(ir::kNeg)), zero);
  const Symbol secant = (tangent * tangent + 1).apply(ir::kSqrt);
  return {pairs, over(couplings, between), tangent / secant, tangent / (secant + 1),
          diagonal - tangent * between};
}

// This form rounds only the change.
Symbol Rotations::of_rows(Symbol matrices) const {
  const Symbol others = phase * pairs.of_partners(matrices);
  return matrices - times(others + times(matrices, tangent_of_half), sine);
}

Symbol ranks_of(Symbol column) {
  const Symbol others = transposed(column);
  const Symbol is_before =
      (others < column) | (others.equals(column) & (column_numbers(others) < row_numbers(column)));
  return sum_of_lines(is_before.astype(i64), kColumns);
}

Symbol as_sorted_columns(Symbol rows, Symbol ranks) {
  const int rank = rows.type().rank();
  const Symbol columns = transposed(rows);
  const Symbol is_there = ranks.equals(transposed(row_numbers(ranks)));
  const Symbol sorted =
      flagged_line(columns.reshape(ir::join(columns.type().shape, {1})), kRows,
                   is_there.reshape(ir::inserted(is_there.type().shape, rank - 2, 1)));
  return sorted.reshape(columns.type().shape);
}

}  // namespace weft::lowering
