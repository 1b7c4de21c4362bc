#include "weft/lowering/passes/expand_qr.h"

#include <algorithm>
#include <cmath>

#include "weft/ir/factorisations.h"
#include "weft/lowering/passes/formulas.h"

namespace weft::lowering {
namespace {

using enum Along;

/// Dividing by the largest element first keeps the squares in range.
Symbol length_of(Symbol column) {
  const Symbol largest = fold_lines(ir::kReduceMax, column.apply(ir::kAbs), kRows);
  const Symbol is_usable = (largest.constant(0) < largest) & (largest < INFINITY);
  const Symbol scale = choice(is_usable, largest, largest.constant(1)), scaled = column / scale;
  return sum_of_lines(scaled * scaled, kRows).apply(ir::kSqrt) * scale;
}

/// Reflects the rows from `k` on. `below` has v below the diagonal. With a `tau` of 0 nothing
/// changes, not even beside an infinity.
Symbol reflected(Symbol matrices, Symbol k, Symbol below, Symbol tau, Symbol in_columns) {
  const Symbol i = row_numbers(matrices), v = choice(i.equals(k), below.constant(1), below);
  const Symbol along = sum_of_lines(choice(i < k, v.constant(0), v * matrices), kRows);
  const Symbol changes = (k <= i) & in_columns & tau.apply(ir::kNotEqual, 0);
  return choice(changes, matrices - v * (tau * along), matrices);
}

/// Leaves column `k` of r up to the diagonal, and v below it.
Symbols reflect_column(const Symbols& /*constants*/, const Symbols& carries, Symbol k) {
  const Symbol a = carries[0], i = row_numbers(a), j = column_numbers(a), zero = a.constant(0);
  const Symbol column = line_of(a, kColumns, k), alpha = line_of(column, kRows, k);
  const Symbol rest = length_of(choice(k < i, column, zero)), is_done = rest.equals(0);
  const Symbol length = alpha.apply(ir::kHypot, rest);
  // The inverse tells -0 from 0.
  const Symbol is_negative = (alpha < 0) | (alpha.constant(1) / alpha < 0);
  const Symbol beta = choice(is_negative, length, length.apply(ir::kNeg));
  const Symbol tau = choice(is_done, zero, (beta - alpha) / beta);
  const Symbol packed =
      choice(is_done | (i < k), column, choice(i.equals(k), beta, column / (alpha - beta)));
  return {choice(j.equals(k), packed, reflected(a, k, packed, tau, k < j)),
          choice(j.equals(k), tau, carries[1])};
}

/// The first columns of an identity, for each matrix.
Symbol identity_for(Symbol matrices, std::int64_t columns) {
  const Symbol zeros =
      filled_matrices(matrices, matrices.type().dtype, count_lines(matrices, kRows), columns, 0);
  return choice(row_numbers(zeros).equals(column_numbers(zeros)), zeros.constant(1), zeros);
}

}  // namespace

std::optional<ir::Vars> expand_qr(ir::Rewriter& rewriter, const ir::Op& op,
                                  const ir::Vars& inputs) {
  const Symbol a{&rewriter, inputs[0]};
  const ir::Type type = a.type();
  const std::int64_t rows = count_lines(a, kRows), columns = count_lines(a, kColumns);
  const std::int64_t reflections = std::min(rows, columns);
  const std::int64_t inner = op.as<ir::Qr>().complete ? rows : reflections;
  const Symbol identity = identity_for(a, inner);
  if (type.size() == 0) {
    return ir::Vars{identity.var, filled_matrices(a, type.dtype, inner, columns, 0).var};
  }

  const Symbols packed = counted_loop(
      reflections, {}, {a, filled_matrices(a, type.dtype, 1, columns, 0)}, reflect_column);
  const auto reflect_back = [&](const Symbols& constants, const Symbols& q, Symbol trip) {
    const Symbol k = trip.constant(static_cast<double>(reflections - 1)) - trip;
    return Symbols{reflected(q[0], k, line_of(constants[0], kColumns, k),
                             line_of(constants[1], kColumns, k), k <= column_numbers(q[0]))};
  };
  const Symbol q = counted_loop(reflections, packed, {identity}, reflect_back)[0];
  const Symbol top{&rewriter, rewriter.slice_axis(packed[0].var, type.rank() - 2, 0, inner)};
  const Symbol r = choice(row_numbers(top) <= column_numbers(top), top, top.constant(0));
  return ir::Vars{q.var, r.var};
}

}  // namespace weft::lowering
