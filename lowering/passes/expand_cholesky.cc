#include "weft/lowering/passes/expand_cholesky.h"

#include <cmath>
#include <vector>

#include "weft/lowering/passes/formulas.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

using enum Along;

/// A NaN is no failure. It spreads by itself.
Symbol is_bad_pivot(Symbol pivot) { return pivot.apply(ir::kLessEqual, 0); }

Symbol unrolled(Symbol a, int n) {
  std::vector<Symbols> l(n);
  std::optional<Symbol> has_failed;
  for (int j = 0; j < n; ++j) {
    for (int i = j; i < n; ++i) {
      const Symbol below = element_of(a, i, j);
      Symbol rest = mean_of(below, i == j ? below : element_of(a, j, i));
      for (int p = 0; p < j; ++p) rest = rest - l[i][p] * l[j][p];
      l[i].push_back(i == j ? rest.apply(ir::kSqrt) : rest / l[j][j]);
      if (i > j) continue;
      has_failed = has_failed ? has_failed->apply(ir::kOr, is_bad_pivot(rest)) : is_bad_pivot(rest);
    }
  }

  const Symbol zero = l[0][0].filled_with(0);
  Symbols rows;
  for (Symbols& row : l) {
    for (Symbol& element : row) element = choice(has_failed.value(), a.constant(NAN), element);
    row.resize(n, zero);
    rows.push_back(from_lines(row, kColumns));
  }
  return from_lines(rows, kRows);
}

/// The columns from j on are still 0, so the sum can run over all columns.
Symbols add_column(const Symbols& constants, const Symbols& carries, Symbol j) {
  const Symbol a = constants[0], l = carries[0], has_failed = carries[1];
  const Symbol known = sum_of_lines(l * line_of(l, kRows, j), kColumns);
  const Symbol rest = line_of(a, kColumns, j) - known;
  const Symbol pivot = line_of(rest, kRows, j), diagonal = pivot.apply(ir::kSqrt);

  const Symbol i = row_numbers(l), below = rest / diagonal;
  const Symbol from_diagonal = choice(i.apply(ir::kEqual, j), diagonal, below);
  const Symbol column = choice(i.apply(ir::kLess, j), l.constant(0), from_diagonal);
  return {with_line(l, kColumns, j, column), has_failed.apply(ir::kOr, is_bad_pivot(pivot))};
}

Symbol in_a_loop(Symbol a, int n) {
  const Symbol no = filled_matrices(a, bool_, 1, 1, 0);
  const Symbols last =
      counted_loop(n, {mean_of(a, transposed(a))}, {a.filled_with(0), no}, add_column);
  const Symbol l = last[0], has_failed = last[1], i = row_numbers(l);
  const Symbol is_in_triangle = transposed(i).apply(ir::kLessEqual, i);
  return choice(has_failed.apply(ir::kAnd, is_in_triangle), l.constant(NAN), l);
}

}  // namespace

std::optional<ir::Vars> expand_cholesky(ir::Rewriter& rewriter, const ir::Op& /*op*/,
                                        const ir::Vars& inputs) {
  const Symbol a{&rewriter, inputs[0]};
  if (a.type().size() == 0) return inputs;
  const auto n = static_cast<int>(a.type().shape.back());
  return ir::Vars{(n <= kMaxUnrolledRows ? unrolled(a, n) : in_a_loop(a, n)).var};
}

}  // namespace weft::lowering
