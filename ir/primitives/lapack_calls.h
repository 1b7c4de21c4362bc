// What the reference implementations that call LAPACK share. They are templates over the four types
// of element. LAPACK stores matrices by columns, so it sees each of ours transposed. Internal.
#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <limits>
#include <tuple>
#include <type_traits>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming)
#define lapack_complex_float std::complex<float>
#define lapack_complex_double std::complex<double>
// NOLINTEND(readability-identifier-naming)
#include <lapacke.h>

#include "weft/base/lapack.h"
#include "weft/ir/eval/elements.h"
#include "weft/ir/primitives/matrices.h"

namespace weft::ir::lapack {

inline constexpr int kByColumns = LAPACK_COL_MAJOR;

template <class T>
using Real = decltype(std::real(T()));
template <class T>
inline constexpr bool kIsComplex = !std::is_same_v<T, Real<T>>;

/// Of a routine's two real forms and its two complex ones, that for `T`.
template <class T>
constexpr auto any_routine_for(auto s, auto d, auto c, auto z) {
  return std::get<kIsComplex<T> ? 1 : 0>(
      std::tuple(detail::routine_for<Real<T>>(s, d), detail::routine_for<Real<T>>(c, z)));
}

/// Calls `f(work, length)` once to ask how much room it needs, and then with that room.
template <class T, class F>
int with_workspace(F f) {
  T reported = 0;
  f(&reported, -1);
  detail::invariant(std::real(reported) >= 0, "the type rules refuse a workspace that overflows");
  // It comes in a float, which may have been rounded down.
  const double size = std::ceil(static_cast<double>(std::real(reported)) * (1 + 1e-6)) + 1;
  std::vector<T> work(static_cast<int>(std::min<double>(size, std::numeric_limits<int>::max())));
  return f(work.data(), static_cast<int>(work.size()));
}

template <class T>
std::vector<T> by_columns(std::int64_t rows, std::int64_t columns, const T* a) {
  std::vector<T> copy(rows * columns);
  transpose_matrix(rows, columns, a, copy.data());
  return copy;
}

template <class T>
bool is_finite(const std::vector<T>& matrix) {
  return all_finite(reinterpret_cast<const Real<T>*>(matrix.data()),
                    std::ssize(matrix) * (kIsComplex<T> ? 2 : 1));
}

template <class T>
void fill_with_nan(T* elements, std::int64_t count) {
  std::fill_n(reinterpret_cast<Real<T>*>(elements), count * (kIsComplex<T> ? 2 : 1), kNan<Real<T>>);
}

/// `for_each_matrix` for complex ones too, with what LAPACK needs to run.
template <class F>
void on_each_matrix(const Type& type, const F& f) {
  const auto as_complex = [&]<class T>(BatchItem<T> item, int rows, int columns) {
    f(BatchItem<std::complex<T>>{item.batch, item.index}, rows, columns);
  };
  detail::with_lapack(Matrices(type).elements() >= detail::kMinThreadedInPanels, [&] {
    if (!is_complex(type.dtype)) return for_each_matrix(type, f);
    for_each_matrix({real_dtype(type.dtype), type.shape}, as_complex);
  });
}

}  // namespace weft::ir::lapack
