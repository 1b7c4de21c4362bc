// LAPACK stores matrices by columns, so it sees each of ours transposed. That does not matter for
// symmetric matrices, and `lu` simply factorises the transpose.
#include "weft/ir/primitives/lapack.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>
#include <vector>

#include <cblas.h>
#include <lapacke.h>

#include "weft/base/fail.h"
#include "weft/ir/eval/elements.h"

namespace weft::ir {
namespace {

constexpr int kByColumns = LAPACK_COL_MAJOR;

template <class T>
constexpr T kNan = std::numeric_limits<T>::quiet_NaN();

/// The routine for the precision of `T`.
template <class T, class ForFloat, class ForDouble>
constexpr auto routine(ForFloat for_float, ForDouble for_double) {
  if constexpr (std::is_same_v<T, float>) {
    return for_float;
  } else {
    return for_double;
  }
}

template <class T>
void transpose(std::int64_t rows, std::int64_t columns, const T* source, T* target) {
  for (std::int64_t i = 0; i < rows; ++i) {
    for (std::int64_t j = 0; j < columns; ++j) target[j * rows + i] = source[i * columns + j];
  }
}

template <class T>
void symmetrise(std::int64_t n, const T* a, T* target) {
  for (std::int64_t i = 0; i < n; ++i) {
    for (std::int64_t j = 0; j < n; ++j) target[i * n + j] = a[i * n + j] / 2 + a[j * n + i] / 2;
  }
}

/// The length of a work array, which LAPACK reports in a float that may have been rounded down.
template <class T>
int workspace_size(T reported) {
  detail::invariant(reported >= 0, "the type rules refuse a workspace that overflows");
  const double size = std::ceil(static_cast<double>(reported) * (1 + 1e-6)) + 1;
  return static_cast<int>(std::min<double>(size, std::numeric_limits<int>::max()));
}

/// Calls `f(work, length)` once to ask how much room it needs, and then with that room.
template <class T, class F>
int with_workspace(F f) {
  T reported = 0;
  f(&reported, -1);
  std::vector<T> work(workspace_size(reported));
  return f(work.data(), static_cast<int>(work.size()));
}

/// Solves a triangular system row by row, so that each unknown depends on the earlier ones alone.
template <class T>
void substitute(const Solve& solve, std::int64_t n, std::int64_t k, const T* a, T* b) {
  const auto row_at = [&](std::int64_t step) {
    return solve.lower != solve.transpose ? step : n - 1 - step;
  };
  for (std::int64_t step = 0; step < n; ++step) {
    const std::int64_t i = row_at(step);
    for (std::int64_t earlier = 0; earlier < step; ++earlier) {
      const std::int64_t j = row_at(earlier);
      const T factor = solve.transpose ? a[j * n + i] : a[i * n + j];
      for (std::int64_t c = 0; c < k; ++c) b[i * k + c] -= factor * b[j * k + c];
    }
    const T diagonal = solve.unit_diagonal ? 1 : a[i * n + i];
    for (std::int64_t c = 0; c < k; ++c) b[i * k + c] /= diagonal;
  }
}

/// Likewise with the factors of a^T = p l u. Read by rows they are u^T below and l^T above.
template <class T>
void substitute_with_lu(bool transposed, std::int64_t n, std::int64_t k, const T* factors,
                        const std::int32_t* pivots, T* b) {
  const Solve with_u{.transpose = transposed, .lower = true};
  const Solve with_l{.transpose = transposed, .unit_diagonal = true};
  const auto swap_row = [&](std::int64_t i) {
    for (std::int64_t c = 0; c < k; ++c) std::swap(b[i * k + c], b[(pivots[i] - 1) * k + c]);
  };
  if (transposed) {
    for (std::int64_t i = 0; i < n; ++i) swap_row(i);
    substitute(with_l, n, k, factors, b);
    substitute(with_u, n, k, factors, b);
  } else {
    substitute(with_u, n, k, factors, b);
    substitute(with_l, n, k, factors, b);
    for (std::int64_t i = n - 1; i >= 0; --i) swap_row(i);
  }
}

}  // namespace

template <class T>
void Lapack<T>::cholesky(int n, const T* a, T* lower) {
  symmetrise(n, a, lower);
  const auto potrf = routine<T>(LAPACKE_spotrf_work, LAPACKE_dpotrf_work);
  const bool failed = potrf(kByColumns, 'U', n, lower, n) != 0;
  for (std::int64_t i = 0; i < n; ++i) {
    T* row = lower + i * n;
    if (failed) std::fill(row, row + i + 1, kNan<T>);
    std::fill(row + i + 1, row + n, T{});
  }
}

template <class T>
void Lapack<T>::eigh(int n, const T* a, T* values, T* vectors) {
  std::vector<T> matrix(std::int64_t{n} * n);
  symmetrise(n, a, matrix.data());
  std::vector<int> integers(3 + 5 * std::int64_t{n});
  const auto solve = [&](T* work, int length) {
    return routine<T>(LAPACKE_ssyevd_work, LAPACKE_dsyevd_work)(
        kByColumns, 'V', 'L', n, matrix.data(), n, values, work, length, integers.data(),
        static_cast<int>(integers.size()));
  };
  if (all_finite(matrix.data(), std::ssize(matrix)) && with_workspace<T>(solve) == 0) {
    transpose(n, n, matrix.data(), vectors);
  } else {
    std::fill_n(values, n, kNan<T>);
    std::fill_n(vectors, matrix.size(), kNan<T>);
  }
}

template <class T>
void Lapack<T>::qr(int m, int n, int k, const T* a, T* q, T* r) {
  const int reflections = std::min(m, n);
  std::vector<T> columns(std::int64_t{m} * std::max(n, k)), scales(reflections);
  transpose(m, n, a, columns.data());
  with_workspace<T>([&](T* work, int length) {
    return routine<T>(LAPACKE_sgeqrf_work, LAPACKE_dgeqrf_work)(kByColumns, m, n, columns.data(), m,
                                                                scales.data(), work, length);
  });
  for (std::int64_t i = 0; i < k; ++i) {
    for (std::int64_t j = 0; j < n; ++j) r[i * n + j] = i <= j ? columns[j * m + i] : 0;
  }
  with_workspace<T>([&](T* work, int length) {
    return routine<T>(LAPACKE_sorgqr_work, LAPACKE_dorgqr_work)(
        kByColumns, m, k, reflections, columns.data(), m, scales.data(), work, length);
  });
  transpose(k, m, columns.data(), q);
}

template <class T>
void Lapack<T>::lu(int n, const T* a, T* factors, std::int32_t* pivots) {
  std::copy_n(a, std::int64_t{n} * n, factors);
  routine<T>(LAPACKE_sgetrf_work, LAPACKE_dgetrf_work)(kByColumns, n, n, factors, n, pivots);
}

template <class T>
void Lapack<T>::lu_solve(const Solve& solve, int n, int k, const T* factors,
                         const std::int32_t* pivots, T* b) {
  if (!std::all_of(pivots, pivots + n, [n](int pivot) { return pivot >= 1 && pivot <= n; })) {
    // Such pivots did not come from `lu`, and would lead LAPACK out of the matrix.
    std::fill_n(b, std::int64_t{n} * k, kNan<T>);
    return;
  }
  std::vector<T> columns(std::int64_t{n} * k);
  transpose(n, k, b, columns.data());
  routine<T>(LAPACKE_sgetrs_work, LAPACKE_dgetrs_work)(kByColumns, solve.transpose ? 'N' : 'T', n,
                                                       k, factors, n, pivots, columns.data(), n);
  if (all_finite(columns.data(), std::ssize(columns))) return transpose(k, n, columns.data(), b);
  // OpenBLAS may have spread a NaN, as in `triangular_solve`.
  substitute_with_lu(solve.transpose, n, k, factors, pivots, b);
}

template <class T>
void Lapack<T>::triangular_solve(const Solve& solve, int n, int k, const T* a, T* b) {
  const std::vector<T> given(b, b + std::int64_t{n} * k);
  routine<T>(cblas_strsm, cblas_dtrsm)(
      CblasRowMajor, CblasLeft, solve.lower ? CblasLower : CblasUpper,
      solve.transpose ? CblasTrans : CblasNoTrans, solve.unit_diagonal ? CblasUnit : CblasNonUnit,
      n, k, 1, a, n, b, k);
  if (all_finite(b, std::ssize(given))) return;
  // OpenBLAS's AVX2 code multiplies by zeros, which spreads a NaN to unknowns that were solved
  // before it. How far depends on the number of columns, so `vmap` would differ from a loop.
  std::ranges::copy(given, b);
  substitute(solve, n, k, a, b);
}

template struct Lapack<float>;
template struct Lapack<double>;

}  // namespace weft::ir
