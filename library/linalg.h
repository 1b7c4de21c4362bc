// Linear algebra. The last two axes of an array hold a matrix, and the others are a batch.
//
// Complex operands stay complex, and ^H is the conjugate transpose. Other results are f32 or f64:
// 64-bit integers become f64, and other dtypes f32. A matrix that is singular, or not positive
// definite where it must be, gives infinities or NaN and not an error.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <variant>

#include "weft/core/array.h"
#include "weft/core/ops/options.h"

namespace weft::linalg {

struct CholeskyOptions {
  detail::Flag upper = false;
};
/// The lower triangular l with l l^H = (a + a^H) / 2, or with `upper` l^H.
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

/// The x with l l^H x = b, for the `lower` that `cholesky` gives. `b` is as for `solve_triangular`.
Array cho_solve(Operand lower, Operand b);

struct CutoffOptions {
  /// Singular values up to this times the greatest count as 0. By default it is the dtype's epsilon
  /// times the longer side, and a negative one stands for the epsilon.
  std::optional<double> rcond = std::nullopt;
};
/// The shortest x that minimises |a x - b|, for any shape and rank. `b` is as for `solve`.
Array lstsq(Operand a, Operand b);
Array lstsq(Operand a, Operand b, const CutoffOptions& options);
/// The pseudoinverse of Moore and Penrose.
Array pinv(Operand a);
Array pinv(Operand a, const CutoffOptions& options);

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

/// The ascending eigenvalues of (a + a^H) / 2, and a matrix whose columns are its eigenvectors.
std::pair<Array, Array> eigh(Operand a);
/// The eigenvalues alone.
Array eigvalsh(Operand a);

/// The eigenvalues of any square matrix, in no order, and a matrix whose columns are eigenvectors
/// of length 1. Both are always complex.
std::pair<Array, Array> eig(Operand a);
/// The eigenvalues alone.
Array eigvals(Operand a);

struct SvdOptions {
  /// Whether u and vt are square. If not, their shared extent is the shorter side of `a`.
  detail::Flag full_matrices = true;
};
/// u with orthonormal columns, the descending singular values s, and vt with orthonormal rows. `a`
/// is u diag(s) vt.
std::tuple<Array, Array, Array> svd(Operand a);
std::tuple<Array, Array, Array> svd(Operand a, const SvdOptions& options);
/// The singular values alone, which is faster.
Array svdvals(Operand a);

/// The matrix exponential.
Array expm(Operand a);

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
/// The norm of vectors or matrices, as in NumPy. It is real, and f16 and bf16 keep their dtype.
Array norm(Operand x);
Array norm(Operand x, const NormOptions& options);

}  // namespace weft::linalg
