#include "weft/lowering/passes/expand_lu.h"

#include <cmath>

#include "weft/ir/dims.h"
#include "weft/ir/factorisations.h"
#include "weft/lowering/passes/expand_triangular_solve.h"

namespace weft::lowering {
namespace {

using enum Along;

/// Line `k` trades places with a line that each matrix chooses for itself.
Symbol swapped(Symbol matrices, Along axis, Symbol k, Symbol other) {
  const Symbol numbers = axis == kRows ? row_numbers(matrices) : column_numbers(matrices);
  const Symbol is_other = numbers.equals(other);
  const Symbol moved_away = choice(is_other, line_of(matrices, axis, k), matrices);
  return choice(numbers.equals(k), flagged_line(matrices, axis, is_other), moved_away);
}

/// The first of the largest elements from `k` on. A NaN is taken only if it is in place already.
Symbol find_pivot(Symbol row, Symbol k) {
  const Symbol j = column_numbers(row), size = row.apply(ir::kAbs), never = row.constant(-1);
  const Symbol for_nan = choice(j.equals(k), row.constant(INFINITY), never);
  const Symbol score = choice(j < k, never, choice(size.equals(size), size, for_nan));
  const Symbol is_best = score.equals(fold_lines(ir::kReduceMax, score, kColumns));
  const Symbol none = j.constant(static_cast<double>(row.type().shape.back()));
  return fold_lines(ir::kReduceMin, choice(is_best, j, none), kColumns);
}

/// A pivot of 0 has nothing to eliminate.
Symbols eliminate(const Symbols& /*constants*/, const Symbols& carries, Symbol k) {
  const Symbol pivot = find_pivot(line_of(carries[0], kRows, k), k);
  const Symbol f = swapped(carries[0], kColumns, k, pivot);
  const Symbol row = line_of(f, kRows, k), diagonal = line_of(row, kColumns, k);
  const Symbol multipliers = row / diagonal, i = row_numbers(f);
  const Symbol reduced =
      choice(i.equals(k), multipliers, f - multipliers * line_of(f, kColumns, k));
  const Symbol changes = (k <= i) & (k < column_numbers(f)) & diagonal.apply(ir::kNotEqual, 0);
  return {choice(changes, reduced, f), choice(i.equals(k), pivot, carries[1])};
}

/// p^T b, or with `backwards` p b.
Symbol with_rows_swapped(Symbol b, Symbol pivots, bool backwards) {
  const std::int64_t n = count_lines(b, kRows);
  const auto swap = [&](const Symbols& constants, const Symbols& carries, Symbol trip) {
    const Symbol k = backwards ? trip.constant(static_cast<double>(n - 1)) - trip : trip;
    return Symbols{swapped(carries[0], kRows, k, line_of(constants[0], kRows, k))};
  };
  return counted_loop(n, {pivots}, {b}, swap)[0];
}

Symbol solve(const Lu& lu, bool transpose, Symbol b) {
  const ir::Solve with_u{.transpose = transpose, .lower = true};
  if (!transpose) return lu.divide_by_lower(solve_triangular(with_u, lu.factors, b));
  const Symbol halfway = solve_triangular({.transpose = true, .unit_diagonal = true}, lu.factors,
                                          with_rows_swapped(b, lu.pivots, /*backwards=*/false));
  return solve_triangular(with_u, lu.factors, halfway);
}

}  // namespace

Lu Lu::of(Symbol matrices) {
  const std::int64_t n = count_lines(matrices, kRows);
  const Symbols last =
      counted_loop(n, {}, {matrices, filled_matrices(matrices, i64, n, 1, 0)}, eliminate);
  return {last[0], last[1]};
}

Symbol Lu::divide_by_lower(Symbol b) const {
  return with_rows_swapped(solve_triangular({.unit_diagonal = true}, factors, b), pivots,
                           /*backwards=*/true);
}

std::optional<ir::Vars> expand_lu(ir::Rewriter& rewriter, const ir::Op& op,
                                  const ir::Vars& inputs) {
  const ir::Type type = rewriter.type(inputs[0]), pivots = op.result_types({&type, 1})[1];
  if (type.size() == 0) return ir::Vars{inputs[0], rewriter.filled(pivots, {})};
  const Lu lu = Lu::of({&rewriter, inputs[0]});
  return ir::Vars{lu.factors.var, (lu.pivots + 1).astype(i32).reshape(pivots.shape).var};
}

std::optional<ir::Vars> expand_lu_solve(ir::Rewriter& rewriter, const ir::Op& op,
                                        const ir::Vars& inputs) {
  const Symbol factors{&rewriter, inputs[1]}, from_one{&rewriter, inputs[2]},
      b{&rewriter, inputs[3]};
  if (b.type().size() == 0) return ir::Vars{b.var};
  const Symbol pivots = from_one.reshape(ir::join(from_one.type().shape, {1})).astype(i64) - 1;
  const Symbol x = solve({factors, pivots}, op.as<ir::Solve>().transpose, b);
  // Other pivots did not come from `lu`.
  const Symbol is_valid =
      (pivots.constant(0) <= pivots) & (pivots < static_cast<double>(count_lines(b, kRows)));
  return ir::Vars{choice(fold_lines(ir::kReduceMin, is_valid, kRows), x, x.constant(NAN)).var};
}

}  // namespace weft::lowering
