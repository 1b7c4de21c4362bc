// From the LU factors of a matrix to its determinant and its cofactors. The reference and the
// runtime share these steps, and differ in how they get the factors. Internal.
#pragma once

#include <cstdint>
#include <vector>

#include "weft/ir/primitives/elimination.h"

namespace weft::ir {

/// What `lu_in_place` gives.
template <class T>
struct LuFactors {
  explicit LuFactors(std::int64_t size) : n(size), lu(n * n), pivots(n) {}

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

/// For `float` and `double`.
template <class T>
struct FromFactors {
  /// Whether a library's factors will do for this matrix. They will not if it has a closed form, is
  /// not finite, or has numbers so large or small that the elimination needs a wider type.
  static bool suits(int n, const T* a);

  static Determinant<T> determinant(const LuFactors<T>& factors);

  /// Multiplies a matrix, stored by rows, by l^-1.
  using DivideByLower = void (*)(const LuFactors<T>& factors, T* matrix);
  static void cofactors(const LuFactors<T>& factors, DivideByLower divide_by_lower, T* result);
};

}  // namespace weft::ir
