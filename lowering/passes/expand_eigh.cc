#include "weft/lowering/passes/expand_eigh.h"

#include <cmath>

#include "weft/ir/dims.h"
#include "weft/lowering/passes/formulas.h"

namespace weft::lowering {
namespace {

using enum Along;

/// The error is squared by each sweep, so about ten do.
constexpr int kMaxSweeps = 60;

/// Of a matrix whose largest element is about 1.
Symbol is_significant(Symbol elements) {
  return elements.constant(elements.type().dtype == f32 ? 0x1p-30 : 0x1p-60) <
         elements.apply(ir::kAbs);
}

Symbol diagonal_of(Symbol matrices) {
  return flagged_line(matrices, kColumns, row_numbers(matrices).equals(column_numbers(matrices)));
}

/// The rotations of one round, as columns with an element for each row.
struct Rotations {
  Symbol partner, sine, tangent_of_half;

  /// This form rounds only the change.
  Symbol of_rows(Symbol matrices) const {
    return matrices - sine * (lines_at(matrices, kRows, partner) + tangent_of_half * matrices);
  }
};

/// The carries are the matrix, and the transpose of the eigenvectors so far.
Symbols rotate_pairs(const Symbols& /*constants*/, const Symbols& carries, Symbol round) {
  const Symbol a = carries[0], i = row_numbers(a), j = column_numbers(a);
  const Symbol zero = a.constant(0), one = a.constant(1);
  const auto n = static_cast<double>(count_lines(a, kRows));
  const Symbol partner = choice(round < i, round + n, round) - i, is_first = i < partner;
  // Both rows of a pair must find the same angle, so both read the upper triangle.
  const Symbol own = flagged_line(a, kColumns, j.equals(partner));
  const Symbol between = choice(is_first, own, lines_at(own, kRows, partner));
  const Symbol rotates = i.apply(ir::kNotEqual, partner) & is_significant(between);

  const Symbol diagonal = diagonal_of(a);
  const Symbol theta = (lines_at(diagonal, kRows, partner) - diagonal) / (between * 2);
  const Symbol size = one / (theta.apply(ir::kAbs) + (theta * theta + 1).apply(ir::kSqrt));
  const Symbol is_positive = choice(theta.equals(0), is_first, zero < theta);
  const Symbol tangent = choice(rotates, choice(is_positive, size, size.apply(ir::kNeg)), zero);
  const Symbol secant = (tangent * tangent + 1).apply(ir::kSqrt);
  const Rotations rotations{partner, tangent / secant, tangent / (secant + 1)};

  const Symbol rotated = rotations.of_rows(transposed(rotations.of_rows(a)));
  const Symbol beside = choice(rotates & j.equals(partner), zero, rotated);
  return {choice(i.equals(j), diagonal - tangent * between, beside), rotations.of_rows(carries[1])};
}

/// The carries are those of `rotate_pairs`, and the number of sweeps.
Symbols needs_sweep(const Symbols& /*constants*/, const Symbols& carries) {
  const Symbol a = carries[0];
  const Symbol is_left = (row_numbers(a) < column_numbers(a)) & is_significant(a);
  return {is_left.apply(ir::kReduceMax({Dims::range(0, a.type().rank())})) &
          (carries[2] < kMaxSweeps)};
}

Symbols sweep(const Symbols& /*constants*/, const Symbols& carries) {
  Symbols next =
      counted_loop(count_lines(carries[0], kRows), {}, {carries[0], carries[1]}, rotate_pairs);
  next.push_back(carries[2] + 1);
  return next;
}

/// For each element of a column, its place in ascending order.
Symbol ranks_of(Symbol column) {
  const Symbol others = transposed(column);
  const Symbol is_before =
      (others < column) | (others.equals(column) & (column_numbers(others) < row_numbers(column)));
  return sum_of_lines(is_before.astype(i64), kColumns);
}

/// Row i of each matrix becomes its column `ranks[i]`.
Symbol as_sorted_columns(Symbol rows, Symbol ranks) {
  const Shape shape = rows.type().shape;
  const int rank = shape.size();
  const Symbol columns = transposed(rows);
  const Symbol is_there = ranks.equals(transposed(row_numbers(ranks)));
  const Symbol sorted =
      flagged_line(columns.reshape(ir::join(columns.type().shape, {1})), kRows,
                   is_there.reshape(ir::inserted(is_there.type().shape, rank - 2, 1)));
  return sorted.reshape(columns.type().shape);
}

Symbol largest_in(Symbol matrices) {
  return fold_lines(ir::kReduceMax, fold_lines(ir::kReduceMax, matrices.apply(ir::kAbs), kColumns),
                    kRows);
}

}  // namespace

std::optional<ir::Vars> expand_eigh(ir::Rewriter& rewriter, const ir::Op& op,
                                    const ir::Vars& inputs) {
  const Symbol given{&rewriter, inputs[0]};
  const ir::Type type = given.type(), values_type = op.result_types({&type, 1})[0];
  if (type.size() == 0) return ir::Vars{rewriter.filled(values_type, {}), given.var};
  const Symbol zero = given.constant(0), one = given.constant(1), nan = given.constant(NAN);
  const Symbol a = mean_of(given, transposed(given));
  const Symbol largest = largest_in(a), is_finite = largest < INFINITY;
  // Dividing by a power of two rounds nothing.
  const DType bits = type.dtype == f32 ? i32 : i64;
  const Symbol power = largest.apply(ir::kBitcast({bits}))
                           .apply(ir::kAnd, type.dtype == f32 ? -0x1p23 : -0x1p52)
                           .apply(ir::kBitcast({type.dtype}));
  const Symbol scale = choice(zero < power, power, choice(zero < largest, largest, one));

  const Symbol identity = choice(row_numbers(a).equals(column_numbers(a)), one, a.filled_with(0));
  const Symbol no_sweeps{&rewriter, rewriter.constant({i32, 0})};
  const Symbols last = repeat_while(
      needs_sweep, {}, {choice(is_finite, a / scale, zero), identity, no_sweeps}, sweep);

  const Symbol diagonal = diagonal_of(last[0]), ranks = ranks_of(diagonal);
  const Symbol values = choice(is_finite, as_sorted_columns(diagonal, ranks) * scale, nan);
  return ir::Vars{values.reshape(values_type.shape).var,
                  choice(is_finite, as_sorted_columns(last[1], ranks), nan).var};
}

}  // namespace weft::lowering
