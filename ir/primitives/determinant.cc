// Determinants and cofactors. They are products of many numbers, of which a part may leave the
// range although the whole does not. The wide exponent of long double makes room for that.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <numeric>
#include <type_traits>
#include <vector>

#include <cblas.h>

#include "weft/ir/eval/elements.h"
#include "weft/ir/primitives/lapack.h"

namespace weft::ir {
namespace {

using Wide = long double;

/// Whether an elimination in `T` could overflow, or lose a row or a column to underflow.
template <class T>
bool has_extreme_scale(std::int64_t n, const T* a) {
  constexpr auto kLimit = static_cast<T>(std::is_same_v<T, float> ? 0x1p48 : 0x1p384);
  const auto is_faint = [n](const T* line, std::int64_t stride) {
    T greatest = 0;
    for (std::int64_t i = 0; i < n && greatest < 1 / kLimit; ++i) {
      greatest = std::max(greatest, std::fabs(line[i * stride]));
    }
    return greatest > 0 && greatest < 1 / kLimit;
  };
  if (!all_finite(a, n * n)) return false;
  for (std::int64_t i = 0; i < n; ++i) {
    if (is_faint(a + i * n, 1) || is_faint(a + i, n)) return true;
  }
  return std::any_of(a, a + n * n, [](T x) { return std::fabs(x) > kLimit; });
}

// Small matrices. Their closed forms are quicker than LAPACK, and exact for small integers.

/// Compiled code uses them too, so both agree on where an infinity or a NaN shows.
bool has_closed_form(int n) { return n == 2 || n == 3; }

/// a b - c d, with the rounding error of c d put back, so that the products may cancel.
double difference_of_products(double a, double b, double c, double d) {
  const double rounded = c * d;
  if (!std::isfinite(rounded)) return a * b - rounded;
  return std::fma(a, b, -rounded) + std::fma(-c, d, rounded);
}

template <class T>
double small_cofactor(int n, const T* a, int row, int column) {
  const auto wrapped = [n](int i) { return i < n ? i : i - n; };
  const auto at = [&](int down, int right) {
    return a[wrapped(row + down) * n + wrapped(column + right)];
  };
  if (n == 2) return row == column ? at(1, 1) : -at(1, 1);
  return difference_of_products(at(1, 1), at(2, 2), at(1, 2), at(2, 1));
}

template <class T>
Wide small_determinant(int n, const T* a) {
  if (n == 2) return difference_of_products(a[0], a[3], a[1], a[2]);
  Wide total = 0;
  for (int column = 0; column < n; ++column) {
    total += Wide{a[column]} * small_cofactor(n, a, 0, column);
  }
  return total;
}

// Other matrices.

/// The factorisation a^T = p l u in LAPACK's form: stored by columns, with pivots that count
/// from 1.
template <class T>
struct Factors {
  explicit Factors(std::int64_t size) : n(size), lu(n * n), pivots(n) {}

  T& at(std::int64_t row, std::int64_t column) { return lu[column * n + row]; }
  T at(std::int64_t row, std::int64_t column) const { return lu[column * n + row]; }

  T sign_of_permutation() const {
    T sign = 1;
    for (std::int64_t i = 0; i < n; ++i) sign = pivots[i] == i + 1 ? sign : -sign;
    return sign;
  }

  std::int64_t n;
  std::vector<T> lu;
  std::vector<std::int32_t> pivots;
};

/// Gaussian elimination with partial pivoting, for what LAPACK has no room for.
template <class T>
Factors<Wide> wide_factors(std::int64_t n, const T* a) {
  Factors<Wide> factors(n);
  std::copy_n(a, n * n, factors.lu.begin());
  const auto is_smaller = [](Wide x, Wide y) { return std::fabs(x) < std::fabs(y); };
  for (std::int64_t k = 0; k < n; ++k) {
    Wide* column = &factors.at(0, k);
    const std::int64_t pivot = std::max_element(column + k, column + n, is_smaller) - column;
    factors.pivots[k] = static_cast<std::int32_t>(pivot + 1);
    for (std::int64_t j = 0; j < n; ++j) std::swap(factors.at(k, j), factors.at(pivot, j));
    if (column[k] == 0) continue;
    for (std::int64_t i = k + 1; i < n; ++i) column[i] /= column[k];
    for (std::int64_t j = k + 1; j < n; ++j) {
      for (std::int64_t i = k + 1; i < n; ++i) factors.at(i, j) -= column[i] * factors.at(k, j);
    }
  }
  return factors;
}

template <class T>
Factors<T> lapack_factors(int n, const T* a) {
  Factors<T> factors(n);
  if (n > 0) Lapack<T>::lu(n, a, factors.lu.data(), factors.pivots.data());
  return factors;
}

/// `fraction` times 2 to the power `exponent`.
struct Product {
  Wide fraction;
  int exponent = 0;
};

template <class T>
Product product_of_pivots(const Factors<T>& factors) {
  Product product{factors.sign_of_permutation()};
  for (std::int64_t i = 0; i < factors.n; ++i) {
    int exponent = 0;
    product.fraction = std::frexp(product.fraction * factors.at(i, i), &exponent);
    if (std::isfinite(product.fraction)) product.exponent += exponent;
  }
  return product;
}

template <class T>
Product determinant_of(int n, const T* a) {
  if (has_extreme_scale(n, a)) return product_of_pivots(wide_factors(n, a));
  if (!has_closed_form(n)) return product_of_pivots(lapack_factors(n, a));
  Product product{};
  product.fraction = std::frexp(small_determinant(n, a), &product.exponent);
  return product;
}

/// Whether `T` has room for the product of any of the pivots.
template <class T>
bool has_room_for_products(const Factors<T>& factors) {
  double growth = 0, decay = 0;
  for (std::int64_t i = 0; i < factors.n; ++i) {
    const double size = std::fabs(factors.at(i, i));
    if (size > 0 && std::isfinite(size)) (size > 1 ? growth : decay) += std::log2(size);
  }
  return std::max(growth, -decay) < 0.75 * std::numeric_limits<T>::max_exponent;
}

/// det(p) adj(u), by rows. It grows by one border at a time and never divides, so that zero pivots
/// do no harm: adj([[u, c], [0, d]]) = [[d adj(u), -adj(u) c], [0, det(u)]].
template <class T>
std::vector<T> signed_adjugate_of_upper(const Factors<T>& factors) {
  const std::int64_t n = factors.n;
  std::vector<T> adjugate(n * n);
  T determinant = factors.sign_of_permutation();
  for (std::int64_t border = 0; border < n; ++border) {
    const T pivot = factors.at(border, border);
    for (std::int64_t i = 0; i < border; ++i) {
      T* row = &adjugate[i * n];
      T total = 0;
      for (std::int64_t j = i; j < border; ++j) {
        total -= row[j] * factors.at(j, border);
        row[j] *= pivot;
      }
      row[border] = total;
    }
    adjugate[border * n + border] = determinant;
    determinant *= pivot;
  }
  return adjugate;
}

/// Multiplies a matrix, stored by rows, by l^-1. BLAS sees the transpose of that.
template <class T>
void divide_by_lower(const Factors<T>& factors, T* matrix) {
  const auto n = static_cast<int>(factors.n);
  const auto solve = [&](auto trsm) {
    trsm(CblasColMajor, CblasLeft, CblasLower, CblasTrans, CblasUnit, n, n, 1, factors.lu.data(), n,
         matrix, n);
  };
  if constexpr (std::is_same_v<T, float>) {
    solve(cblas_strsm);
  } else {
    solve(cblas_dtrsm);
  }
}

void divide_by_lower(const Factors<Wide>& factors, Wide* matrix) {
  const std::int64_t n = factors.n;
  for (Wide* row = matrix; row < matrix + n * n; row += n) {
    for (std::int64_t j = n - 1; j >= 0; --j) {
      row[j] -= std::inner_product(row + j + 1, row + n, factors.lu.data() + j * n + j + 1, Wide{});
    }
  }
}

/// The cofactors of a are adj(a^T) = det(p) adj(u) l^-1 p^T.
template <class Working, class T>
void write_cofactors(const Factors<Working>& factors, T* result) {
  const std::int64_t n = factors.n;
  std::vector<Working> cofactors = signed_adjugate_of_upper(factors);
  divide_by_lower(factors, cofactors.data());
  std::ranges::transform(cofactors, result, [](Working x) { return static_cast<T>(x); });
  for (T* row = result; row < result + n * n; row += n) {
    for (std::int64_t j = n - 1; j >= 0; --j) std::swap(row[j], row[factors.pivots[j] - 1]);
  }
}

}  // namespace

template <class T>
Lapack<T>::Determinant Lapack<T>::determinant(int n, const T* a) {
  const auto [fraction, exponent] = determinant_of(n, a);
  const auto rounded = static_cast<double>(fraction);
  const double sign = rounded == 0 ? 0 : std::isnan(rounded) ? rounded : std::copysign(1, rounded);
  // Doubling the fraction makes the logarithm of 1 exact.
  const double log_magnitude =
      std::log(2 * std::fabs(rounded)) + (exponent - 1) * std::numbers::ln2;
  return {static_cast<T>(std::ldexp(rounded, exponent)), static_cast<T>(sign),
          static_cast<T>(log_magnitude)};
}

template <class T>
void Lapack<T>::cofactors(int n, const T* a, T* result) {
  if (has_extreme_scale(n, a)) return write_cofactors(wide_factors(n, a), result);
  if (has_closed_form(n)) {
    for (int i = 0; i < n * n; ++i) result[i] = static_cast<T>(small_cofactor(n, a, i / n, i % n));
    return;
  }
  const Factors<T> factors = lapack_factors(n, a);
  if (has_room_for_products(factors)) return write_cofactors(factors, result);
  write_cofactors(wide_factors(n, a), result);
}

template Lapack<float>::Determinant Lapack<float>::determinant(int, const float*);
template Lapack<double>::Determinant Lapack<double>::determinant(int, const double*);
template void Lapack<float>::cofactors(int, const float*, float*);
template void Lapack<double>::cofactors(int, const double*, double*);

}  // namespace weft::ir
