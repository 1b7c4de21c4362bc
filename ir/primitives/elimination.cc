#include "weft/ir/primitives/elimination.h"

#include <cmath>
#include <utility>

namespace weft::ir {

template <class T>
void Elimination<T>::cholesky(int n, const T* a, T* lower) {
  symmetrise(n, a, lower);
  const auto at = [&](std::int64_t i, std::int64_t j) -> T& { return lower[i * n + j]; };
  for (int i = 0; i < n; ++i) {
    for (int j = 0; j <= i; ++j) {
      T rest = at(i, j);
      for (int p = 0; p < j; ++p) rest -= at(i, p) * at(j, p);
      if (i == j && rest <= 0) return finish_cholesky(n, /*has_failed=*/true, lower);
      at(i, j) = i == j ? std::sqrt(rest) : rest / at(j, j);
    }
  }
  finish_cholesky(n, /*has_failed=*/false, lower);
}

template <class T>
void lu_in_place(std::int64_t n, T* a, std::int32_t* pivots) {
  const auto at = [&](std::int64_t row, std::int64_t column) -> T& { return a[column * n + row]; };
  const auto is_smaller = [](T x, T y) { return std::fabs(x) < std::fabs(y); };
  for (std::int64_t k = 0; k < n; ++k) {
    T* column = &at(0, k);
    const std::int64_t pivot = std::max_element(column + k, column + n, is_smaller) - column;
    pivots[k] = static_cast<std::int32_t>(pivot + 1);
    for (std::int64_t j = 0; j < n; ++j) std::swap(at(k, j), at(pivot, j));
    if (column[k] == 0) continue;
    for (std::int64_t i = k + 1; i < n; ++i) column[i] /= column[k];
    for (std::int64_t j = k + 1; j < n; ++j) {
      for (std::int64_t i = k + 1; i < n; ++i) at(i, j) -= column[i] * at(k, j);
    }
  }
}

template <class T>
void Elimination<T>::lu(int n, const T* a, T* factors, std::int32_t* pivots) {
  std::copy_n(a, std::int64_t{n} * n, factors);
  lu_in_place(n, factors, pivots);
}

template <class T>
void Elimination<T>::triangular_solve(const Solve& solve, int n, int k, const T* a, T* b) {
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

// Read by rows, the factors are u^T below the diagonal and l^T above it.
template <class T>
void Elimination<T>::lu_solve(const Solve& solve, int n, int k, const T* factors,
                              const std::int32_t* pivots, T* b) {
  if (!are_valid_pivots(n, pivots)) {
    std::fill_n(b, std::int64_t{n} * k, kNan<T>);
    return;
  }
  const Solve with_u{.transpose = solve.transpose, .lower = true};
  const Solve with_l{.transpose = solve.transpose, .unit_diagonal = true};
  const auto swap_row = [&](std::int64_t i) {
    const std::int64_t other = pivots[i] - 1;
    for (std::int64_t c = 0; c < k; ++c) std::swap(b[i * k + c], b[other * k + c]);
  };
  if (solve.transpose) {
    for (std::int64_t i = 0; i < n; ++i) swap_row(i);
    triangular_solve(with_l, n, k, factors, b);
    triangular_solve(with_u, n, k, factors, b);
  } else {
    triangular_solve(with_u, n, k, factors, b);
    triangular_solve(with_l, n, k, factors, b);
    for (std::int64_t i = n - 1; i >= 0; --i) swap_row(i);
  }
}

template void lu_in_place(std::int64_t, float*, std::int32_t*);
template void lu_in_place(std::int64_t, double*, std::int32_t*);
template void lu_in_place(std::int64_t, long double*, std::int32_t*);
template struct Elimination<float>;
template struct Elimination<double>;

}  // namespace weft::ir
