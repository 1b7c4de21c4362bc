// Dense linear algebra on one row-major matrix at a time, over LAPACK. Internal.
#pragma once

#include <cstdint>

#include "weft/ir/factorisations.h"

namespace weft::ir {

/// For `float` and `double`. Matrices are n by n unless other extents are given, and n may be 0
/// only for `qr` and `determinant`. ir/factorisations.h says what the results are.
template <class T>
struct Lapack {
  struct Determinant {
    T value, sign, log_magnitude;
  };

  static void cholesky(int n, const T* a, T* lower);
  static void eigh(int n, const T* a, T* values, T* vectors);
  /// `a` is m by n, `q` is m by k and `r` is k by n.
  static void qr(int m, int n, int k, const T* a, T* q, T* r);
  static void lu(int n, const T* a, T* factors, std::int32_t* pivots);
  static Determinant determinant(int n, const T* a);
  static void cofactors(int n, const T* a, T* result);

  /// These overwrite `b`, which is n by k, with the solution.
  static void lu_solve(const Solve& solve, int n, int k, const T* factors,
                       const std::int32_t* pivots, T* b);
  static void triangular_solve(const Solve& solve, int n, int k, const T* a, T* b);
};

}  // namespace weft::ir
