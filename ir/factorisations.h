// The primitives behind `linalg`.
//
// They take f32 or f64. `kEigh`, `kQr`, `kSvd`, `kEig`, `kDet` and `kSlogdet` take c64 and c128
// too, and then ^T also conjugates. The last two axes of an operand hold a matrix, and the others
// are a batch.
//
// A matrix that cannot be factorised gives NaN or infinities, and never an error.
#pragma once

#include "weft/ir/op.h"

namespace weft::ir {

/// The lower triangular l with l l^T = (a + a^T) / 2. If a pivot is 0 or less, the whole triangle
/// is NaN. A NaN in `a` reaches only the elements that are computed from it.
extern const Primitive kCholesky;
/// The ascending eigenvalues of (a + a^T) / 2, and a matrix with the eigenvectors as its columns.
extern const Primitive kEigh;

struct Qr {
  /// Whether q is square. If not, it has as many columns as the shorter side of the matrix.
  bool complete = false;
};
/// An orthonormal q and an upper triangular r with q r = a.
extern const PrimitiveWith<Qr> kQr;

struct Svd {
  /// Whether u and vh are among the results.
  bool vectors = true;
  /// Whether they are square. If not, their shared extent is the shorter side of the matrix.
  bool complete = false;
};
/// The descending singular values s, then u and vh with u diag(s) vh = a.
extern const PrimitiveWith<Svd> kSvd;

/// The complex eigenvalues of any square matrix, in no order, and its eigenvectors as columns. Each
/// has the length 1, and its greatest element is real.
extern const Primitive kEig;

/// The determinant.
extern const Primitive kDet;
/// The sign of the determinant, and the logarithm of its magnitude.
extern const Primitive kSlogdet;
/// The matrix of cofactors, which is the gradient of the determinant even where that is zero.
extern const Primitive kCofactors;

/// Factors and i32 pivots in LAPACK's own form, for `kLuSolve` alone. They have no derivative.
extern const Primitive kLu;

/// A solve gives the x with a x = b. The other operands' batches broadcast to that of b.
struct Solve {
  /// Whether a^T takes the place of a.
  bool transpose = false;
  /// Which part of `a` a triangular solve reads. With a unit diagonal, ones are assumed there.
  bool lower = false;
  bool unit_diagonal = false;
};
/// triangular_solve(a, b).
extern const PrimitiveWith<Solve> kTriangularSolve;
/// lu_solve(a, factors, pivots, b). Only derivatives look at `a`, and they solve with the same
/// factors, so a matrix is factorised once at any order.
extern const PrimitiveWith<Solve> kLuSolve;

}  // namespace weft::ir
