#include "weft/lowering/passes/expand_qr.h"

#include <algorithm>

#include "weft/ir/factorisations.h"
#include "weft/lowering/passes/matrix_formulas.h"

namespace weft::lowering {
namespace {

using enum Along;

/// Reflects the rows from `k` on. `below` has v below the diagonal. With a `tau` of 0 nothing
/// changes, not even beside an infinity.
Symbol reflected(Symbol matrices, Symbol k, Symbol below, Symbol tau, Symbol in_columns) {
  const Symbol i = row_numbers(matrices), v = choice(i.equals(k), below.constant(1), below);
  const Symbol along = sum_of_lines(choice(i < k, v.constant(0), conjugate(v) * matrices), kRows);
  const Symbol changes = (k <= i) & in_columns & tau.apply(ir::kNotEqual, 0);
  return choice(changes, matrices - v * (tau * along), matrices);
}

/// Leaves column `k` of r up to the diagonal, and v below it.
Symbols reflect_column(const Symbols& /*constants*/, const Symbols& carries, Symbol k) {
  const Symbol a = carries[0], i = row_numbers(a), j = column_numbers(a), zero = a.constant(0);
  const Symbol column = line_of(a, kColumns, k), alpha = line_of(column, kRows, k);
  const Symbol rest = lengths_of(choice(k < i, column, zero)), re = real_part(alpha);
  // A reflection also makes the diagonal real.
  Symbol is_done = rest.equals(0);
  if (is_complex(a.type().dtype)) is_done = is_done & alpha.apply(ir::kImag).equals(0);
  const Symbol length = magnitude(alpha).apply(ir::kHypot, rest);
  // The inverse tells -0 from 0.
  const Symbol is_negative = (re < 0) | (re.constant(1) / re < 0);
  const Symbol beta = choice(is_negative, length, length.apply(ir::kNeg)).astype(a.type().dtype);
  const Symbol tau = choice(is_done, zero, (beta - alpha) / beta);
  const Symbol packed =
      choice(is_done | (i < k), column, choice(i.equals(k), beta, column / (alpha - beta)));
  return {choice(j.equals(k), packed, reflected(a, k, packed, conjugate(tau), k < j)),
          choice(j.equals(k), tau, carries[1])};
}

}  // namespace

std::pair<Symbol, Symbol> qr_of(Symbol a, bool complete) {
  const ir::Type type = a.type();
  const std::int64_t rows = count_lines(a, kRows), columns = count_lines(a, kColumns);
  const std::int64_t reflections = std::min(rows, columns);
  const std::int64_t inner = complete ? rows : reflections;
  const Symbol identity = identity_for(a, inner);
  if (type.size() == 0) return {identity, filled_matrices(a, type.dtype, inner, columns, 0)};

  const Symbols packed = counted_loop(
      reflections, {}, {a, filled_matrices(a, type.dtype, 1, columns, 0)}, reflect_column);
  const auto reflect_back = [&](const Symbols& constants, const Symbols& q, Symbol trip) {
    const Symbol k = trip.constant(static_cast<double>(reflections - 1)) - trip;
    return Symbols{reflected(q[0], k, line_of(constants[0], kColumns, k),
                             line_of(constants[1], kColumns, k), k <= column_numbers(q[0]))};
  };
  const Symbol q = counted_loop(reflections, packed, {identity}, reflect_back)[0];
  const Symbol top{a.rewriter, a.rewriter->slice_axis(packed[0].var, type.rank() - 2, 0, inner)};
  return {q, choice(row_numbers(top) <= column_numbers(top), top, top.constant(0))};
}

std::optional<ir::Vars> expand_qr(ir::Rewriter& rewriter, const ir::Op& op,
                                  const ir::Vars& inputs) {
  const auto [q, r] = qr_of({&rewriter, inputs[0]}, op.as<ir::Qr>().complete);
  return ir::Vars{q.var, r.var};
}

}  // namespace weft::lowering
