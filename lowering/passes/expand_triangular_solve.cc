#include "weft/lowering/passes/expand_triangular_solve.h"

#include <algorithm>

#include "weft/ir/factorisations.h"
#include "weft/lowering/passes/formulas.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

using enum Along;

bool starts_at_the_top(const ir::Solve& solve) { return solve.lower != solve.transpose; }

Symbol unrolled(const ir::Solve& solve, Symbol a, Symbol b, int n) {
  const auto row_at = [&](int step) { return starts_at_the_top(solve) ? step : n - 1 - step; };
  const auto coefficient = [&](int i, int j) {
    return solve.transpose ? element_of(a, j, i) : element_of(a, i, j);
  };
  Symbols known;
  for (int step = 0; step < n; ++step) {
    const int i = row_at(step);
    Symbol rest = line_of(b, kRows, i);
    for (int earlier = 0; earlier < step; ++earlier) {
      rest = rest - coefficient(i, row_at(earlier)) * known[earlier];
    }
    known.push_back(solve.unit_diagonal ? rest : rest / coefficient(i, i));
  }
  if (!starts_at_the_top(solve)) std::ranges::reverse(known);
  return from_lines(known, kRows);
}

/// Turns row i of `x` from the right-hand side into the solution.
Symbol solve_row(const ir::Solve& solve, Symbol a, Symbol x, Symbol i) {
  const Symbol coefficients =
      solve.transpose ? line_of(a, kColumns, i) : transposed(line_of(a, kRows, i));
  const Symbol j = row_numbers(x);
  const Symbol is_known = starts_at_the_top(solve) ? j.apply(ir::kLess, i) : i.apply(ir::kLess, j);
  // It is the product that is left out, since either factor may be NaN.
  const Symbol terms = coefficients * x;
  const Symbol known = sum_of_lines(choice(is_known, terms, x.constant(0)), kRows);
  const Symbol rest = line_of(x, kRows, i) - known;
  return with_line(x, kRows, i,
                   solve.unit_diagonal ? rest : rest / line_of(coefficients, kRows, i));
}

Symbol in_a_loop(const ir::Solve& solve, Symbol a, Symbol b, int n) {
  const auto body = [&](const Symbols& constants, const Symbols& carries, Symbol trip) {
    const Symbol i = starts_at_the_top(solve) ? trip : trip.constant(n - 1) - trip;
    return Symbols{solve_row(solve, constants[0], carries[0], i)};
  };
  return counted_loop(n, {a}, {b}, body)[0];
}

}  // namespace

Symbol solve_triangular(const ir::Solve& solve, Symbol a, Symbol b) {
  if (b.type().size() == 0) return b;
  const auto n = static_cast<int>(a.type().shape.back());
  return (n <= kMaxUnrolledRows ? unrolled : in_a_loop)(solve, a, b, n);
}

std::optional<ir::Vars> expand_triangular_solve(ir::Rewriter& rewriter, const ir::Op& op,
                                                const ir::Vars& inputs) {
  const Symbol a{&rewriter, inputs[0]}, b{&rewriter, inputs[1]};
  return ir::Vars{solve_triangular(op.as<ir::Solve>(), a, b).var};
}

}  // namespace weft::lowering
