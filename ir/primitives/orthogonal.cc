// LAPACK stores matrices by columns, so it sees each of ours transposed.
#include "weft/ir/primitives/orthogonal.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include <lapacke.h>

#include "weft/base/lapack.h"
#include "weft/ir/eval/elements.h"
#include "weft/ir/primitives/matrices.h"

namespace weft::ir {
namespace {

using detail::routine_for;

constexpr int kByColumns = LAPACK_COL_MAJOR;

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

template <class T>
void eigh(int n, const T* a, T* values, T* vectors) {
  std::vector<T> matrix(std::int64_t{n} * n);
  symmetrise(n, a, matrix.data());
  std::vector<int> integers(3 + 5 * std::int64_t{n});
  const auto solve = [&](T* work, int length) {
    return routine_for<T>(LAPACKE_ssyevd_work, LAPACKE_dsyevd_work)(
        kByColumns, 'V', 'L', n, matrix.data(), n, values, work, length, integers.data(),
        static_cast<int>(integers.size()));
  };
  if (all_finite(matrix.data(), std::ssize(matrix)) && with_workspace<T>(solve) == 0) {
    transpose_matrix(n, n, matrix.data(), vectors);
  } else {
    std::fill_n(values, n, kNan<T>);
    std::fill_n(vectors, matrix.size(), kNan<T>);
  }
}

/// `a` is m by n, `q` is m by k and `r` is k by n.
template <class T>
void qr(int m, int n, int k, const T* a, T* q, T* r) {
  const int reflections = std::min(m, n);
  std::vector<T> columns(std::int64_t{m} * std::max(n, k)), scales(reflections);
  transpose_matrix(m, n, a, columns.data());
  // LAPACK's reflections overflow for elements near the greatest float. A power of two is exact.
  constexpr T kRoom = 1 << 20;
  const auto is_huge = [](T x) { return std::abs(x) > std::numeric_limits<T>::max() / kRoom; };
  const T scale = std::ranges::any_of(columns, is_huge) ? kRoom : 1;
  if (scale != 1) std::ranges::for_each(columns, [](T& x) { x /= kRoom; });
  with_workspace<T>([&](T* work, int length) {
    return routine_for<T>(LAPACKE_sgeqrf_work, LAPACKE_dgeqrf_work)(
        kByColumns, m, n, columns.data(), m, scales.data(), work, length);
  });
  for (std::int64_t i = 0; i < k; ++i) {
    for (std::int64_t j = 0; j < n; ++j) r[i * n + j] = i <= j ? columns[j * m + i] * scale : 0;
  }
  with_workspace<T>([&](T* work, int length) {
    return routine_for<T>(LAPACKE_sorgqr_work, LAPACKE_dorgqr_work)(
        kByColumns, m, k, reflections, columns.data(), m, scales.data(), work, length);
  });
  transpose_matrix(k, m, columns.data(), q);
}

template <class F>
void on_lapack(const Type& matrices, const F& f) {
  detail::with_lapack(Matrices(matrices).elements() >= detail::kMinThreadedInPanels,
                      [&] { for_each_matrix(matrices, f); });
}

}  // namespace

void evaluate_eigh(const Op& /*op*/, Views operands, Views results) {
  if (operands[0].type.size() == 0) return;
  on_lapack(operands[0].type, [&](auto item, int n, int /*columns*/) {
    eigh(n, item.of(operands[0]), item.of(results[0], 1), item.of(results[1]));
  });
}

void evaluate_qr(const Op& /*op*/, Views operands, Views results) {
  // A complete q is the identity if the matrix has no columns.
  if (results[0].type.size() == 0) return;
  const int inner = Matrices(results[0].type).columns;
  on_lapack(operands[0].type, [&](auto item, int m, int n) {
    qr(m, n, inner, item.of(operands[0]), item.of(results[0]), item.of(results[1]));
  });
}

}  // namespace weft::ir
