// Linear algebra on LAPACK. The last two axes of an array hold a matrix, and the others are a
// batch.
//
// Results are f32 or f64: 64-bit integers become f64, and other dtypes f32. A matrix that is
// singular, or not positive definite where it must be, gives infinities or NaN and not an error.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "weft/core/array.h"
#include "weft/core/ops/options.h"

namespace weft::linalg {

struct CholeskyOptions {
  detail::Flag upper = false;
};
/// The lower triangular l with l l^T = (a + a^T) / 2, or with `upper` its transpose.
Array cholesky(Operand a);
Array cholesky(Operand a, const CholeskyOptions& options);

/// The x with a x = b. `b` is one vector, or else matrices whose batch broadcasts with that of `a`.
Array solve(Operand a, Operand b);

struct TriangularOptions {
  /// Whether a^T takes the place of `a`.
  detail::Flag trans = false;
  /// Which triangle of `a` is read.
  detail::Flag lower = false;
  /// Whether ones are assumed on the diagonal.
  detail::Flag unit_diagonal = false;
};
/// The x with a x = b, for a triangular `a`. `b` holds vectors if it has one axis, or one fewer
/// than `a`, and else matrices.
Array solve_triangular(Operand a, Operand b);
Array solve_triangular(Operand a, Operand b, const TriangularOptions& options);

/// The inverse. To apply it, `solve` is faster and more accurate.
Array inv(Operand a);
/// The determinant.
Array det(Operand a);
/// The sign of the determinant and the logarithm of its magnitude, which does not overflow.
std::pair<Array, Array> slogdet(Operand a);

struct QrOptions {
  /// "reduced", or "complete" for a square q.
  std::string_view mode = "reduced";
};
/// A q with orthonormal columns and an upper triangular r, whose product is `a`.
std::pair<Array, Array> qr(Operand a);
std::pair<Array, Array> qr(Operand a, const QrOptions& options);

/// The ascending eigenvalues of (a + a^T) / 2, and a matrix whose columns are its eigenvectors.
std::pair<Array, Array> eigh(Operand a);
/// The eigenvalues alone.
Array eigvalsh(Operand a);

/// Which norm: a number (which may be infinite), "fro", "nuc", or `none`.
struct NormOrder {
  NormOrder(None absent = none);
  template <Number T>
  NormOrder(T number) : value(static_cast<double>(number)) {}
  NormOrder(const char* name);

  std::variant<None, double, std::string> value;
};

struct NormOptions {
  /// By default the root of the sum of squares. Vectors take any number. Matrices take "fro",
  /// "nuc", 1, 2, infinity, and the negatives of those numbers.
  NormOrder ord = none;
  /// One axis for vectors, or two for matrices.
  Axes axis = none;
  detail::Flag keepdims = false;
};
/// The norm of vectors or matrices, as in NumPy. f16 and bf16 keep their dtype.
Array norm(Operand x);
Array norm(Operand x, const NormOptions& options);

}  // namespace weft::linalg
