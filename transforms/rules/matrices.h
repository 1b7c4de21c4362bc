// Steps on batches of real or complex matrices that `linalg` and its derivative rules share.
// Internal.
//
// The primitives that solve are real. A complex system goes to them as a real one of twice the
// rows, in which each x + iy is the block [[x, -y], [y, x]]. That keeps the condition number, a
// triangle's shape, and positive definiteness.
#pragma once

#include "weft/core/array.h"
#include "weft/ir/factorisations.h"

namespace weft::detail {

/// Each matrix transposed.
Array transposed(const Array& matrices);
/// Each matrix transposed and conjugated.
Array adjoint(const Array& matrices);
Array times_i(const Array& real);
/// The diagonal of each matrix.
Array diagonal_of(const Array& matrices);
/// Which elements of one of the matrices are on its diagonal.
Array on_diagonal(const Array& matrices);
/// For each pair of matrices, the sum of the products of their elements.
Array inner_product(const Array& a, const Array& b);

/// The x with a x = b, by LU. The batch of `a` must broadcast to that of `b`.
Array solve_by_lu(const Array& a, const Array& b);
/// The same for a triangle of `a`.
Array solve_triangle(const ir::Solve& solve, const Array& a, const Array& b);
Array inverse(const Array& a);
/// The lower triangular l with l l^H = (a + a^H) / 2.
Array lower_root(const Array& a);

/// `x / divisor`, and 0 where the divisor is.
Array over_nonzero(const Array& x, const Array& divisor);

/// A singular value decomposition, a = u diag(s) vh.
struct SingularFactors {
  Array u, s, vh;

  /// With square factors if `complete`.
  static SingularFactors of(const Array& a, bool complete = false);

  // The rest is for factors that are not complete.

  /// u^H da v.
  Array rotated(const Array& da) const;
  /// The part of u^H du - v^H dv that `rotated` brings about. Unlike each of the two terms, it is
  /// smooth where singular values meet.
  Array relative_turn(const Array& rotated) const;
  /// The part of du that is outside the span of u, which only a tall matrix has.
  Array tilt_of_u(const Array& da, const Array& rotated) const;
  /// The same for dvh, in a wide one.
  Array tilt_of_vh(const Array& da, const Array& rotated) const;
};

}  // namespace weft::detail
