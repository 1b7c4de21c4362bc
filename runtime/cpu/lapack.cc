// LAPACK stores matrices by columns, so it sees each of ours transposed. That does not matter for
// symmetric matrices, and `lu` simply factorises the transpose.
//
// OpenBLAS's AVX2 code multiplies by zeros, which spreads a NaN to results that do not depend on
// it. How far depends on the sizes, so `vmap` would differ from a loop. Whatever is not finite is
// therefore left to the reference.
#include "weft/runtime/cpu/lapack.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>
#include <vector>

#include <cblas.h>
#include <lapacke.h>

#include "weft/base/lapack.h"
#include "weft/ir/eval/elements.h"
#include "weft/ir/primitives/determinant.h"
#include "weft/ir/primitives/elimination.h"
#include "weft/runtime/abi.h"
#include "weft/runtime/buffer.h"
#include "weft/runtime/cpu/threads.h"

namespace weft::runtime {
namespace {

using detail::routine_for;

constexpr int kByColumns = LAPACK_COL_MAJOR;

/// A NaN or an infinity anywhere in a row of a Cholesky factor shows on the diagonal.
template <class T>
bool has_finite_diagonal(std::int64_t n, const T* a) {
  for (std::int64_t i = 0; i < n; ++i) {
    if (!std::isfinite(a[i * n + i])) return false;
  }
  return true;
}

/// Whether `T` has room for the product of any of the pivots.
template <class T>
bool has_room_for_products(const ir::LuFactors<T>& factors) {
  double growth = 0, decay = 0;
  for (std::int64_t i = 0; i < factors.n; ++i) {
    const double size = std::fabs(factors.at(i, i));
    if (size > 0 && std::isfinite(size)) (size > 1 ? growth : decay) += std::log2(size);
  }
  return std::max(growth, -decay) < 0.75 * std::numeric_limits<T>::max_exponent;
}

/// BLAS sees the transpose of `matrix`, so it divides from the left.
template <class T>
void divide_by_lower(const ir::LuFactors<T>& factors, T* matrix) {
  const auto n = static_cast<int>(factors.n);
  routine_for<T>(cblas_strsm, cblas_dtrsm)(CblasColMajor, CblasLeft, CblasLower, CblasTrans,
                                           CblasUnit, n, n, 1, factors.lu.data(), n, matrix, n);
}

/// On one thread this would take a good part of the time of the routine that it guards.
template <class T>
bool all_finite(const T* elements, std::int64_t count) {
  std::atomic<bool> is_finite = true;
  parallel_for_bytes(count * std::int64_t{sizeof(T)}, [&](std::int64_t begin, std::int64_t end) {
    const std::int64_t first = begin / std::int64_t{sizeof(T)};
    if (!ir::all_finite(elements + first, end / std::int64_t{sizeof(T)} - first)) is_finite = false;
  });
  return is_finite;
}

/// Writes only the lower triangle. It goes in strips, so that the columns stay in the cache.
template <class T>
void symmetrise_lower(std::int64_t n, const T* a, T* lower) {
  constexpr std::int64_t kStrip = 32;
  for (std::int64_t left = 0; left < n; left += kStrip) {
    for (std::int64_t i = left; i < n; ++i) {
      for (std::int64_t j = left; j < std::min(left + kStrip, i + 1); ++j)
        lower[i * n + j] = a[i * n + j] / 2 + a[j * n + i] / 2;
    }
  }
}

/// Solves for `count` columns of `b`, and leaves out the first `skipped` unknowns.
template <class T>
void solve_columns(const ir::Solve& solve, int n, int k, const T* a, T* b, int count, int skipped) {
  const std::int64_t top = solve.lower != solve.transpose ? skipped : 0;
  routine_for<T>(cblas_strsm, cblas_dtrsm)(
      CblasRowMajor, CblasLeft, solve.lower ? CblasLower : CblasUpper,
      solve.transpose ? CblasTrans : CblasNoTrans, solve.unit_diagonal ? CblasUnit : CblasNonUnit,
      n - skipped, count, 1, a + top * n + top, n, b + top * k, k);
}

/// How many rows of these columns are +0, in the order in which the unknowns are found.
template <class T>
int count_zero_rows(const ir::Solve& solve, int n, int k, const T* b, int count) {
  const auto is_zero = [](T x) { return x == 0 && !std::signbit(x); };
  int rows = 0;
  for (; rows < n; ++rows) {
    const T* row = b + std::int64_t{solve.lower != solve.transpose ? rows : n - 1 - rows} * k;
    if (!std::all_of(row, row + count, is_zero)) break;
  }
  return rows;
}

/// Whether the unknowns of such rows are +0 too.
template <class T>
bool keeps_zeros(const ir::Solve& solve, std::int64_t n, const T* a) {
  for (std::int64_t i = 0; i < n && !solve.unit_diagonal; ++i) {
    if (!(a[i * n + i] > 0)) return false;
  }
  return all_finite(a, n * n);
}

/// A triangle on the right, such as the identity, takes a third of the work.
template <class T>
void solve_past_zeros(const ir::Solve& solve, int n, int k, const T* a, T* b) {
  constexpr int kStrip = 128;
  const auto is_half_zeros = [&](int left) {
    return count_zero_rows(solve, n, k, b + left, kStrip) >= n / 2;
  };
  if (std::min(n, k) < 2 * kStrip || !(is_half_zeros(0) || is_half_zeros(k - kStrip)) ||
      !keeps_zeros(solve, n, a))
    return solve_columns(solve, n, k, a, b, k, 0);
  for (int left = 0; left < k; left += kStrip) {
    const int count = std::min(kStrip, k - left);
    solve_columns(solve, n, k, a, b + left, count, count_zero_rows(solve, n, k, b + left, count));
  }
}

template <class T>
struct Lapack {
  using Reference = ir::Elimination<T>;

  static void cholesky(int n, const T* a, T* lower) {
    if (!all_finite(a, std::int64_t{n} * n)) return Reference::cholesky(n, a, lower);
    symmetrise_lower(n, a, lower);
    const auto potrf = routine_for<T>(LAPACKE_spotrf_work, LAPACKE_dpotrf_work);
    const bool has_failed = potrf(kByColumns, 'U', n, lower, n) != 0;
    if (!has_failed && !has_finite_diagonal(n, lower)) return Reference::cholesky(n, a, lower);
    ir::finish_cholesky(n, has_failed, lower);
  }

  static void lu(int n, const T* a, T* factors, std::int32_t* pivots) {
    if (!ir::all_finite(a, std::int64_t{n} * n)) return Reference::lu(n, a, factors, pivots);
    std::copy_n(a, std::int64_t{n} * n, factors);
    routine_for<T>(LAPACKE_sgetrf_work, LAPACKE_dgetrf_work)(kByColumns, n, n, factors, n, pivots);
  }

  static ir::LuFactors<T> factors_of(int n, const T* a) {
    ir::LuFactors<T> factors(n);
    if (n > 0) lu(n, a, factors.lu.data(), factors.pivots.data());
    return factors;
  }

  static ir::Determinant<T> determinant(int n, const T* a) {
    if (!ir::FromFactors<T>::suits(n, a)) return Reference::determinant(n, a);
    return ir::FromFactors<T>::determinant(factors_of(n, a));
  }

  static void cofactors(int n, const T* a, T* result) {
    if (!ir::FromFactors<T>::suits(n, a)) return Reference::cofactors(n, a, result);
    const ir::LuFactors<T> factors = factors_of(n, a);
    if (!has_room_for_products(factors)) return Reference::cofactors(n, a, result);
    ir::FromFactors<T>::cofactors(factors, divide_by_lower<T>, result);
  }

  static void triangular_solve(const ir::Solve& solve, int n, int k, const T* a, T* b) {
    const std::int64_t count = std::int64_t{n} * k, bytes = count * std::int64_t{sizeof(T)};
    const auto given = Buffer::allocate(bytes);
    weft_copy(given->data(), b, bytes);
    solve_past_zeros(solve, n, k, a, b);
    if (all_finite(b, count)) return;
    weft_copy(b, given->data(), bytes);
    Reference::triangular_solve(solve, n, k, a, b);
  }

  static void lu_solve(const ir::Solve& solve, int n, int k, const T* factors,
                       const std::int32_t* pivots, T* b) {
    if (ir::are_valid_pivots(n, pivots)) {
      std::vector<T> columns(std::int64_t{n} * k);
      ir::transpose_matrix(n, k, b, columns.data());
      routine_for<T>(LAPACKE_sgetrs_work, LAPACKE_dgetrs_work)(
          kByColumns, solve.transpose ? 'N' : 'T', n, k, factors, n, pivots, columns.data(), n);
      if (ir::all_finite(columns.data(), std::ssize(columns))) {
        return ir::transpose_matrix(k, n, columns.data(), b);
      }
    }
    Reference::lu_solve(solve, n, k, factors, pivots, b);
  }
};

}  // namespace

void eliminate_on_lapack(const ir::Op& op, std::span<const ir::View> operands,
                         std::span<const ir::View> results) {
  if (results[0].type.size() == 0) return;
  const std::int64_t min_threaded =
      op.is(ir::kCholesky) ? detail::kMinThreadedInPanels : detail::kMinThreaded;
  detail::with_lapack(ir::Matrices(operands.back().type).elements() >= min_threaded,
                      [&] { ir::eliminate_each_matrix<Lapack>(op, operands, results); });
}

}  // namespace weft::runtime
