// The reference for the primitives that rest on Gaussian elimination: `cholesky`, `lu`, the solves
// and the determinants. runtime/cpu/lapack.cc has the same routines for speed. Internal.
#pragma once

#include <algorithm>
#include <cstdint>

#include "weft/ir/eval/elements.h"
#include "weft/ir/factorisations.h"
#include "weft/ir/primitives/checks.h"
#include "weft/ir/primitives/matrices.h"

namespace weft::ir {

template <class T>
struct Determinant {
  T value, sign, log_magnitude;
};

/// Plain loops on one row-major n by n matrix of `float` or `double`. Only `determinant` takes an
/// empty one. ir/factorisations.h says what the results are.
template <class T>
struct Elimination {
  static void cholesky(int n, const T* a, T* lower);
  static void lu(int n, const T* a, T* factors, std::int32_t* pivots);
  static Determinant<T> determinant(int n, const T* a);
  static void cofactors(int n, const T* a, T* result);

  /// These overwrite `b`, which is n by k, with the solution. Each unknown depends on the earlier
  /// ones alone, so a NaN reaches no others.
  static void triangular_solve(const Solve& solve, int n, int k, const T* a, T* b);
  static void lu_solve(const Solve& solve, int n, int k, const T* factors,
                       const std::int32_t* pivots, T* b);
};

/// Overwrites a matrix with the factors of a^T = p l u, in LAPACK's form: stored by columns, with
/// pivots that count from 1. It also takes `long double`.
template <class T>
void lu_in_place(std::int64_t n, T* a, std::int32_t* pivots);

/// Any others did not come from `lu`, and would lead out of the matrix.
inline bool are_valid_pivots(int n, const std::int32_t* pivots) {
  return std::all_of(pivots, pivots + n, [n](int pivot) { return pivot >= 1 && pivot <= n; });
}

/// The last step of a Cholesky factorisation: zeros above the diagonal, and NaN elsewhere if a
/// pivot was 0 or less.
template <class T>
void finish_cholesky(std::int64_t n, bool has_failed, T* lower) {
  for (std::int64_t i = 0; i < n; ++i) {
    T* row = lower + i * n;
    if (has_failed) std::fill(row, row + i + 1, kNan<T>);
    std::fill(row + i + 1, row + n, T{});
  }
}

/// Evaluates one of these primitives on a batch. `Routines` has the functions of `Elimination`.
template <template <class> class Routines>
void eliminate_each_matrix(const Op& op, Views operands, Views results) {
  if (results[0].type.size() == 0) return;
  if (op.is(kTriangularSolve) || op.is(kLuSolve)) copy_bytes(operands.back(), results[0]);
  for_each_matrix(operands.back().type, [&]<class T>(BatchItem<T> item, int n, int k) {
    if (op.is(kCholesky)) {
      Routines<T>::cholesky(n, item.of(operands[0]), item.of(results[0]));
    } else if (op.is(kTriangularSolve)) {
      Routines<T>::triangular_solve(op.as<Solve>(), n, k, item.of(operands[0]),
                                    item.of(results[0]));
    } else if (op.is(kLu)) {
      Routines<T>::lu(n, item.of(operands[0]), item.of(results[0]),
                      item.template of<std::int32_t>(results[1], 1));
    } else if (op.is(kLuSolve)) {
      Routines<T>::lu_solve(op.as<Solve>(), n, k, item.of(operands[1]),
                            item.template of<std::int32_t>(operands[2], 1), item.of(results[0]));
    } else if (op.is(kCofactors)) {
      Routines<T>::cofactors(n, item.of(operands[0]), item.of(results[0]));
    } else if (op.is(kDet)) {
      *item.of(results[0], 0) = Routines<T>::determinant(n, item.of(operands[0])).value;
    } else {
      const Determinant<T> determinant = Routines<T>::determinant(n, item.of(operands[0]));
      *item.of(results[0], 0) = determinant.sign;
      *item.of(results[1], 0) = determinant.log_magnitude;
    }
  });
}

inline bool is_elimination(const Op& op) {
  return op.is(kCholesky) || op.is(kTriangularSolve) || op.is(kLu) || op.is(kLuSolve) ||
         op.is(kCofactors) || op.is(kDet) || op.is(kSlogdet);
}

}  // namespace weft::ir
