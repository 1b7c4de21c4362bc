#include "weft/transforms/rules/matrices.h"

#include "weft/core/bind.h"
#include "weft/core/ops/creation.h"
#include "weft/core/ops/internal.h"

namespace weft::detail {
namespace {

/// The rows or columns of `a` and `b` in turn.
Array interleaved(const Array& a, const Array& b, int axis) {
  Shape shape = a.shape();
  shape[a.ndim() + axis] *= 2;
  return stack({a, b}, {.axis = axis}).reshape(shape);
}

Array every_other(const Array& a, int first, int axis) {
  if (a.shape(axis) == 0) return a;
  return strict::slice_axis(a, a.ndim() + axis, first, a.shape(axis) / 2, 2);
}

/// Each row as a row of its real parts, and one of its imaginary parts.
Array as_real_rows(const Array& z) { return interleaved(real(z), imag(z), -2); }

Array from_real_rows(const Array& rows) {
  return to_complex(every_other(rows, 0, -2), every_other(rows, 1, -2));
}

/// Each x + iy as [[x, -y], [y, x]].
Array as_real_blocks(const Array& z) {
  const Array x = real(z), y = imag(z);
  return interleaved(interleaved(x, -y, -1), interleaved(y, x, -1), -2);
}

}  // namespace

Array transposed(const Array& matrices) {
  return strict::move_axis(matrices, matrices.ndim() - 1, matrices.ndim() - 2);
}

Array adjoint(const Array& matrices) {
  return transposed(is_complex(matrices.dtype()) ? conj(matrices) : matrices);
}

Array times_i(const Array& real) { return to_complex(zeros_like(real), real); }

Array diagonal_of(const Array& matrices) { return diagonal(matrices, {.axis1 = -2, .axis2 = -1}); }

Array on_diagonal(const Array& matrices) {
  return diagonal_numbers(matrices.shape(-2), matrices.shape(-1)) == 0;
}

Array inner_product(const Array& a, const Array& b) { return sum(a * b, {.axis = {-2, -1}}); }

Array solve_by_lu(const Array& a, const Array& b) {
  if (is_complex(a.dtype())) return from_real_rows(solve_by_lu(as_real_blocks(a), as_real_rows(b)));
  const Arrays lu = bind_all(ir::kLu, {&a, 1});
  return bind_one(ir::kLuSolve({}), {a, lu[0], lu[1], b});
}

Array solve_triangle(const ir::Solve& solve, const Array& a, const Array& b) {
  if (!is_complex(a.dtype())) return bind_one(ir::kTriangularSolve(solve), {a, b});
  // Only a real diagonal has blocks that are triangular, so each row is divided by its element.
  const bool is_lower = solve.lower != solve.transpose;
  const Array system = solve.transpose ? transposed(a) : a;
  const auto scaled = [&](const Array& rows) {
    return solve.unit_diagonal ? rows : rows / expand_dims(diagonal_of(a), -1);
  };
  const Array beside = scaled(is_lower ? tril(system, -1) : triu(system, 1));
  return from_real_rows(solve_triangle({.lower = is_lower, .unit_diagonal = true},
                                       as_real_blocks(beside), as_real_rows(scaled(b))));
}

Array inverse(const Array& a) {
  const std::int64_t size = a.shape().back();
  const Array identity = is_default(a) ? eye(size) : eye(size, real_dtype(a.dtype()));
  return solve_by_lu(a, strict::broadcast(identity, a.shape()));
}

Array lower_root(const Array& a) {
  if (!is_complex(a.dtype())) return bind_one(ir::kCholesky, {a});
  const Array rows = every_other(lower_root(as_real_blocks(a)), 0, -1);
  return to_complex(every_other(rows, 0, -2), tril(every_other(rows, 1, -2), -1));
}

Array over_nonzero(const Array& x, const Array& divisor) {
  const Array is_zero = divisor == 0;
  return where(is_zero, 0, x / where(is_zero, 1, divisor));
}

SingularFactors SingularFactors::of(const Array& a, bool complete) {
  const Arrays results = bind_all(ir::kSvd({.complete = complete}), {&a, 1});
  return {results[1], results[0], results[2]};
}

Array SingularFactors::rotated(const Array& da) const {
  return matmul(matmul(adjoint(u), da), adjoint(vh));
}

Array SingularFactors::relative_turn(const Array& rotated) const {
  // In reverse mode, a diagonal that cancelled only after the division would cost digits.
  const Array own = is_complex(rotated.dtype()) ? times_i(imag(rotated)) : zeros_like(rotated);
  const Array skew = where(on_diagonal(rotated), own, (rotated - adjoint(rotated)) * 0.5);
  // Halving first keeps the sums in range.
  const Array half = s * 0.5;
  return over_nonzero(skew, expand_dims(half, -2) + expand_dims(half, -1));
}

Array SingularFactors::tilt_of_u(const Array& da, const Array& rotated) const {
  return over_nonzero(matmul(da, adjoint(vh)) - matmul(u, rotated), expand_dims(s, -2));
}

Array SingularFactors::tilt_of_vh(const Array& da, const Array& rotated) const {
  return over_nonzero(matmul(adjoint(u), da) - matmul(rotated, vh), expand_dims(s, -1));
}

}  // namespace weft::detail
