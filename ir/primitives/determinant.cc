// Determinants and cofactors. They are products of many numbers, of which a part may leave the
// range although the whole does not. The wide exponent of long double makes room for that.
#include "weft/ir/primitives/determinant.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <numeric>
#include <type_traits>
#include <vector>

#include "weft/ir/eval/elements.h"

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

// Small matrices. Their closed forms are quicker than an elimination, and exact for small integers.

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

template <class Working, class T>
LuFactors<Working> factors_in(std::int64_t n, const T* a) {
  LuFactors<Working> factors(n);
  std::copy_n(a, n * n, factors.lu.begin());
  lu_in_place(n, factors.lu.data(), factors.pivots.data());
  return factors;
}

/// Gives `f` of the factors. A long double that is not finite is very slow to compute with.
template <class T, class F>
auto with_factors(std::int64_t n, const T* a, const F& f) {
  return all_finite(a, n * n) ? f(factors_in<Wide>(n, a)) : f(factors_in<T>(n, a));
}

/// `fraction` times 2 to the power `exponent`.
struct WideProduct {
  Wide fraction;
  int exponent = 0;
};

template <class T>
WideProduct product_of_pivots(const LuFactors<T>& factors) {
  WideProduct product{factors.sign_of_permutation()};
  for (std::int64_t i = 0; i < factors.n; ++i) {
    int exponent = 0;
    product.fraction = std::frexp(product.fraction * factors.at(i, i), &exponent);
    if (std::isfinite(product.fraction)) product.exponent += exponent;
  }
  return product;
}

template <class T>
Determinant<T> rounded_determinant(const WideProduct& product) {
  const auto rounded = static_cast<double>(product.fraction);
  const double sign = rounded == 0 ? 0 : std::isnan(rounded) ? rounded : std::copysign(1, rounded);
  // Doubling the fraction makes the logarithm of 1 exact.
  const double log_magnitude =
      std::log(2 * std::fabs(rounded)) + (product.exponent - 1) * std::numbers::ln2;
  return {static_cast<T>(std::ldexp(rounded, product.exponent)), static_cast<T>(sign),
          static_cast<T>(log_magnitude)};
}

/// det(p) adj(u), by rows. It grows by one border at a time and never divides, so that zero pivots
/// do no harm: adj([[u, c], [0, d]]) = [[d adj(u), -adj(u) c], [0, det(u)]].
template <class T>
std::vector<T> signed_adjugate_of_upper(const LuFactors<T>& factors) {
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

template <class T>
void divide_by_lower_in_loops(const LuFactors<T>& factors, T* matrix) {
  const std::int64_t n = factors.n;
  for (T* row = matrix; row < matrix + n * n; row += n) {
    for (std::int64_t j = n - 1; j >= 0; --j) {
      row[j] -= std::inner_product(row + j + 1, row + n, factors.lu.data() + j * n + j + 1, T{});
    }
  }
}

/// The cofactors of a are adj(a^T) = det(p) adj(u) l^-1 p^T.
template <class Working, class T>
void write_cofactors(const LuFactors<Working>& factors,
                     void (*divide_by_lower)(const LuFactors<Working>&, Working*), T* result) {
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
bool FromFactors<T>::suits(int n, const T* a) {
  return !has_closed_form(n) && all_finite(a, std::int64_t{n} * n) && !has_extreme_scale(n, a);
}

template <class T>
Determinant<T> FromFactors<T>::determinant(const LuFactors<T>& factors) {
  return rounded_determinant<T>(product_of_pivots(factors));
}

template <class T>
void FromFactors<T>::cofactors(const LuFactors<T>& factors, DivideByLower divide_by_lower,
                               T* result) {
  write_cofactors(factors, divide_by_lower, result);
}

template <class T>
Determinant<T> Elimination<T>::determinant(int n, const T* a) {
  if (!has_closed_form(n) || has_extreme_scale(n, a)) {
    return with_factors(n, a, [](const auto& factors) {
      return rounded_determinant<T>(product_of_pivots(factors));
    });
  }
  WideProduct product{};
  product.fraction = std::frexp(small_determinant(n, a), &product.exponent);
  return rounded_determinant<T>(product);
}

template <class T>
void Elimination<T>::cofactors(int n, const T* a, T* result) {
  if (!has_closed_form(n) || has_extreme_scale(n, a)) {
    return with_factors(n, a, [&]<class Working>(const LuFactors<Working>& factors) {
      write_cofactors(factors, divide_by_lower_in_loops<Working>, result);
    });
  }
  for (int i = 0; i < n * n; ++i) result[i] = static_cast<T>(small_cofactor(n, a, i / n, i % n));
}

template struct FromFactors<float>;
template struct FromFactors<double>;
template Determinant<float> Elimination<float>::determinant(int, const float*);
template Determinant<double> Elimination<double>::determinant(int, const double*);
template void Elimination<float>::cofactors(int, const float*, float*);
template void Elimination<double>::cofactors(int, const double*, double*);

}  // namespace weft::ir
