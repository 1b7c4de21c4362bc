// Eigen's factorisations choose pivots and test signs by value, which a trace does not know. For
// matrices of arrays the usual three are replaced by operations on whole arrays. They also serve
// `inverse` and `determinant` where Eigen has no formula. Programs include <weft/eigen.h>.
#pragma once

#include "weft/library/eigen/conversions.h"
#include "weft/library/linalg.h"
#include "weft/transforms/control.h"

// NOLINTBEGIN(readability-identifier-naming): the names are Eigen's.
namespace weft::detail {

/// Two axes, also for what is a vector by its type.
template <class Expression>
Array with_two_axes(const Expression& expression) {
  return array(FromEigen(expression), {expression.rows(), expression.cols()});
}

/// As Eigen's LDLT does, it takes the pivots from the diagonal, the greatest first, and makes the
/// unknown 0 where one vanishes. So the matrix may be semidefinite.
inline Array solve_by_diagonal_pivots(const Array& matrix, const Array& sides) {
  const std::int64_t n = matrix.shape(0);
  const Array order = argsort(abs(diagonal(matrix)), {.descending = true});
  const auto inverse = [](const Array& pivot) {
    return where(pivot == 0, 0, 1 / where(pivot == 0, 1, pivot));
  };
  const auto eliminate = [&](const Array& step, const Array& rows) {
    const Array k = order[step], column = rows[{slice(), k}];
    return rows - outer(where(arange(n) == k, 0, column * inverse(column[k])), rows[k]);
  };
  const Array rows = fori_loop(0, n, eliminate, concatenate({matrix, sides}, {.axis = 1}));
  return rows[{slice(), slice(n, none)}] * expand_dims(inverse(diagonal(rows)), 1);
}

/// What the three share. `Solver` has `factorise(matrix)` and `solve_columns(sides)`.
template <class Solver, class Square>
class SolverOfArrays {
 public:
  template <class Expression>
  Solver& compute(const Eigen::EigenBase<Expression>& matrix) {
    auto& solver = static_cast<Solver&>(*this);
    solver.factorise(matrix.derived());
    return solver;
  }
  template <class Sides>
  auto solve(const Eigen::MatrixBase<Sides>& sides) const {
    using Solution = Eigen::Matrix<Array, Square::ColsAtCompileTime, Sides::ColsAtCompileTime>;
    const auto& solver = static_cast<const Solver&>(*this);
    return to_eigen<Solution>(solver.solve_columns(with_two_axes(sides.derived())));
  }
  template <class Sides>
  void solveInPlace(const Eigen::MatrixBase<Sides>& sides) const {
    sides.const_cast_derived() = solve(sides);
  }
};

}  // namespace weft::detail

namespace Eigen {

template <weft::detail::OfArrays Square, int kTriangle>
class LLT<Square, kTriangle> : public weft::detail::SolverOfArrays<LLT<Square, kTriangle>, Square> {
 public:
  LLT() = default;
  explicit LLT(const Square& matrix) { factorise(matrix); }

  auto matrixL() const { return elements_.template triangularView<Lower>(); }
  auto matrixU() const { return elements_.transpose().template triangularView<Upper>(); }
  /// It reads values, and so throws under `jit`.
  ComputationInfo info() const { return weft::all(isfinite(lower_)) ? Success : NumericalIssue; }

 private:
  friend weft::detail::SolverOfArrays<LLT, Square>;
  void factorise(const Square& matrix) {
    const Square symmetric = matrix.template selfadjointView<kTriangle>();
    lower_ = weft::linalg::cholesky(weft::detail::with_two_axes(symmetric));
    elements_ = weft::to_eigen<Square>(lower_);
  }
  weft::Array solve_columns(const weft::Array& sides) const {
    return weft::linalg::cho_solve(lower_, sides);
  }

  weft::Array lower_;
  Square elements_;
};

// Eigen 5 has a second parameter, for the type of the pivots.
#if EIGEN_VERSION_AT_LEAST(5, 0, 0)
template <weft::detail::OfArrays Square, class Pivot>
class PartialPivLU<Square, Pivot>
    : public weft::detail::SolverOfArrays<PartialPivLU<Square, Pivot>, Square> {
#else
template <weft::detail::OfArrays Square>
class PartialPivLU<Square> : public weft::detail::SolverOfArrays<PartialPivLU<Square>, Square> {
#endif
 public:
  PartialPivLU() = default;
  explicit PartialPivLU(const Square& matrix) { factorise(matrix); }

  /// It is `const` so that it is copied: Eigen assigns it to a matrix whose memory must not move.
  const Square inverse() const { return weft::to_eigen<Square>(weft::linalg::inv(matrix_)); }
  weft::Array determinant() const { return weft::linalg::det(matrix_); }

 private:
  friend weft::detail::SolverOfArrays<PartialPivLU, Square>;
  void factorise(const Square& matrix) { matrix_ = weft::detail::with_two_axes(matrix); }
  weft::Array solve_columns(const weft::Array& sides) const {
    return weft::linalg::solve(matrix_, sides);
  }

  weft::Array matrix_;
};

template <weft::detail::OfArrays Square, int kTriangle>
class LDLT<Square, kTriangle>
    : public weft::detail::SolverOfArrays<LDLT<Square, kTriangle>, Square> {
 public:
  LDLT() = default;
  explicit LDLT(const Square& matrix) { factorise(matrix); }

 private:
  friend weft::detail::SolverOfArrays<LDLT, Square>;
  void factorise(const Square& matrix) {
    matrix_ = weft::detail::with_two_axes(Square(matrix.template selfadjointView<kTriangle>()));
  }
  weft::Array solve_columns(const weft::Array& sides) const {
    return weft::detail::solve_by_diagonal_pivots(matrix_, sides);
  }

  weft::Array matrix_;
};

}  // namespace Eigen
// NOLINTEND(readability-identifier-naming)
