#include "weft/lowering/passes/expand_eig.h"

#include "weft/ir/dims.h"
#include "weft/lowering/passes/matrix_formulas.h"

namespace weft::lowering {
namespace {

using enum Along;

/// About three are needed.
constexpr double kMaxSweepsPerValue = 40;
/// Some matrices, such as permutations, are stuck with the usual shift. So now and then a sweep
/// takes another.
constexpr double kSweepsPerOddShift = 10;

Symbol element_at(Symbol matrices, Symbol row, Symbol column) {
  return line_of(line_of(matrices, kRows, row), kColumns, column);
}

/// The same where each matrix has its own position.
Symbol own_element(Symbol matrices, Symbol row, Symbol column) {
  const Symbol line = flagged_line(matrices, kRows, row_numbers(matrices).equals(row));
  return flagged_line(line, kColumns, column_numbers(line).equals(column));
}

Symbol with_lines_mixed(Symbol matrices, Along axis, Symbol k, Symbol c, Symbol s) {
  const Symbol next = k + 1, u = line_of(matrices, axis, k), v = line_of(matrices, axis, next);
  const Symbol first = conjugate(c) * u + conjugate(s) * v, second = c * v - s * u;
  return with_line(with_line(matrices, axis, k, first), axis, next, second);
}

/// t and z after the rotation of lines k and k + 1 that takes (x, y) to (length, 0).
Symbols rotated(const Symbols& t_and_z, Symbol k, Symbol x, Symbol y, Symbol is_wanted) {
  const Symbol size = magnitude(y), squared_epsilon = size.constant(epsilon_of(y) * epsilon_of(y));
  const Symbol turns = is_wanted & (squared_epsilon * squared_epsilon < size);
  const Symbol length = magnitude(x).apply(ir::kHypot, size);
  const Symbol c = choice(turns, over(x, length), x.constant(1));
  const Symbol s = choice(turns, over(y, length), x.constant(0));
  const auto by_columns = [&](Symbol matrices) {
    return with_lines_mixed(matrices, kColumns, k, conjugate(c), conjugate(s));
  };
  return {by_columns(with_lines_mixed(t_and_z[0], kRows, k, c, s)), by_columns(t_and_z[1])};
}

/// Zeroes a column from the bottom up to just below the subdiagonal.
Symbols clear_column(const Symbols& /*constants*/, const Symbols& t_and_z, Symbol column) {
  const std::int64_t lowest = count_lines(t_and_z[0], kRows) - 2;
  const auto step = [&](const Symbols& j, const Symbols& carries, Symbol trip) {
    const Symbol k = trip.constant(static_cast<double>(lowest)) - trip;
    return rotated(carries, k, element_at(carries[0], k, j[0]), element_at(carries[0], k + 1, j[0]),
                   j[0] < k);
  };
  return counted_loop(lowest, {column}, t_and_z, step);
}

/// Below the diagonal, keeps only those of its neighbours that still matter.
Symbol deflated(Symbol t) {
  const Symbol i = row_numbers(t), j = column_numbers(t), sizes = magnitude(diagonal_of(t));
  const Symbol noise = (sizes + transposed(sizes) + epsilon_of(t)) * epsilon_of(t);
  return choice((i <= j) | (i.equals(j + 1) & (noise < magnitude(t))), t, t.constant(0));
}

/// The rows of the lowest block that is not yet triangular. If there is none, both are 0.
struct Block {
  Symbol first, last;

  static Block of(Symbol t) {
    const Symbol i = row_numbers(t), zero = i.constant(0);
    const Symbol is_below = (column_numbers(t) < i) & t.apply(ir::kNotEqual, 0);
    const Symbol is_coupled = fold_lines(ir::kReduceMax, is_below, kColumns);
    const Symbol last = fold_lines(ir::kReduceMax, choice(is_coupled, i, zero), kRows);
    return {fold_lines(ir::kReduceMax, choice(is_coupled | (last < i), zero, i), kRows), last};
  }
};

/// Wilkinson's: the eigenvalue of the block's last 2 x 2 that is nearer to its last element.
Symbol shift_for(Symbol t, Symbol last, Symbol sweeps) {
  const Symbol above = last - 1;
  const Symbol corner = own_element(t, last, last), below = own_element(t, last, above);
  const Symbol half_gap = (own_element(t, above, above) - corner) * 0.5;
  const Symbol product = own_element(t, above, last) * below;
  const Symbol root = (half_gap * half_gap + product).apply(ir::kSqrt);
  const Symbol plus = half_gap + root, minus = half_gap - root;
  const Symbol divisor = choice(magnitude(plus) < magnitude(minus), minus, plus);
  const Symbol usual = choice(divisor.equals(0), corner, corner - product / divisor);

  const Symbol size = magnitude(below), rounds = (sweeps + 1) / kSweepsPerOddShift;
  const Symbol odd = corner + (size * 0.75).apply(ir::kToComplex, size * 0.4);
  return choice(rounds.equals(rounds.apply(ir::kFloor)), odd, usual);
}

/// The first rotation puts an element below the subdiagonal, and the others chase it off the block.
Symbols chase_bulge(const Symbols& constants, const Symbols& t_and_z, Symbol k) {
  const Symbol first = constants[0], last = constants[1], shift = constants[2], t = t_and_z[0];
  const Symbol starts = first.equals(k);
  const Symbol x = choice(starts, element_at(t, k, k) - shift, element_at(t, k, k - 1));
  const Symbol y = choice(starts, element_at(t, k + 1, k), element_at(t, k + 1, k - 1));
  return rotated(t_and_z, k, x, y, (first <= k) & (k < last));
}

/// The carries are t, z and the number of sweeps.
Symbols sweep(const Symbols& /*constants*/, const Symbols& carries) {
  const Symbol t = carries[0], sweeps = carries[2];
  const auto [first, last] = Block::of(t);
  const Symbols next =
      counted_loop(count_lines(t, kRows) - 1, {first, last, shift_for(t, last, sweeps)},
                   {t, carries[1]}, chase_bulge);
  return {deflated(next[0]), next[1], sweeps + 1};
}

Symbols needs_sweep(const Symbols& /*constants*/, const Symbols& carries) {
  const Symbol t = carries[0], last = Block::of(t).last;
  const Symbol lowest = last.apply(ir::kReduceMax({Dims::range(0, t.type().rank())}));
  const double limit = kMaxSweepsPerValue * static_cast<double>(count_lines(t, kRows));
  return {(lowest.constant(0) < lowest) & (carries[2] < limit)};
}

/// t and z.
Symbols schur_form(Symbol a) {
  const std::int64_t n = count_lines(a, kRows);
  Symbols form{a, identity_for(a, n)};
  if (n > 2) form = counted_loop(n - 2, {}, form, clear_column);
  if (n == 1) return form;
  const Symbol no_sweeps{a.rewriter, a.rewriter->constant(ir::Scalar::of(0.0).astype(f32))};
  return repeat_while(needs_sweep, {}, {deflated(form[0]), form[1], no_sweeps}, sweep);
}

/// Finds one more row of the eigenvectors of t, from the bottom. The constants are t and its
/// diagonal as a row.
Symbols substitute_row(const Symbols& constants, const Symbols& carries, Symbol trip) {
  const Symbol t = constants[0], values = constants[1], x = carries[0];
  const Symbol k = trip.constant(static_cast<double>(count_lines(t, kRows) - 1)) - trip;
  const Symbol weights =
      choice(k < row_numbers(t), transposed(line_of(t, kRows, k)), t.constant(0));
  // A repeated eigenvalue is moved by a rounding error.
  const Symbol least = (magnitude(values) + epsilon_of(t)) * epsilon_of(t);
  const Symbol gaps = values - element_at(t, k, k);
  const Symbol divisors = choice(magnitude(gaps) < least, least.astype(t.type().dtype), gaps);
  const Symbol row = choice(k < column_numbers(t), sum_of_lines(weights * x, kRows) / divisors,
                            line_of(x, kRows, k));
  const Symbol sizes = magnitude(row);
  return {over(with_line(x, kRows, k, row), choice(sizes < 1, sizes.constant(1), sizes))};
}

Symbol product_of_squares(Symbol a, Symbol b) {
  const Shape shape = a.type().shape;
  const Symbol terms =
      a.reshape(ir::join(shape, {1})) * b.reshape(ir::inserted(shape, shape.size() - 2, 1));
  return sum_of_lines(terms, kRows).reshape(shape);
}

/// Gives each column the length 1, and makes its greatest element real.
Symbol normalised(Symbol columns) {
  const Symbol i = row_numbers(columns), sizes = magnitude(columns);
  const Symbol largest = fold_lines(ir::kReduceMax, sizes, kRows);
  const Symbol is_leading =
      i.equals(fold_lines(ir::kReduceMax, choice(sizes.equals(largest), i, i.constant(0)), kRows));
  const Symbol phase = over(flagged_line(columns, kRows, is_leading), largest);
  const Symbol turned =
      choice(is_leading, largest.astype(columns.type().dtype), columns * conjugate(phase));
  return over(turned, lengths_of(columns));
}

}  // namespace

std::optional<ir::Vars> expand_eig(ir::Rewriter& rewriter, const ir::Op& op,
                                   const ir::Vars& inputs) {
  const ir::Type type = rewriter.type(inputs[0]), values_type = op.result_types({&type, 1})[0];
  const Symbol given = Symbol{&rewriter, inputs[0]}.astype(values_type.dtype);
  if (type.size() == 0) return ir::Vars{rewriter.filled(values_type, {}), given.var};
  const Normalised a = Normalised::of(given);
  const Symbols form = schur_form(a.matrices);
  const Symbol t = form[0], values = transposed(diagonal_of(t));
  const std::int64_t n = count_lines(t, kRows);
  const Symbol of_t = counted_loop(n, {t, values}, {identity_for(t, n)}, substitute_row)[0];

  const Symbol is_found = a.is_finite & Block::of(t).last.equals(0);
  return ir::Vars{nan_unless(is_found, times(values, a.scale)).reshape(values_type.shape).var,
                  nan_unless(is_found, normalised(product_of_squares(form[1], of_t))).var};
}

}  // namespace weft::lowering
