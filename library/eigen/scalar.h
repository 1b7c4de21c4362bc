// Makes `Array` a scalar of Eigen's, so that code that is templated on its scalar can be
// transformed. Programs include <weft/eigen.h>.
//
// Eigen's arithmetic needs only the traits. The rest replaces the places where Eigen branches on a
// value, which a trace does not know.
#pragma once

#include <concepts>
#include <limits>
#include <string_view>
#include <type_traits>

#if __has_include(<Eigen/Dense>) || !__has_include(<eigen3/Eigen/Dense>)
#include <Eigen/Dense>
#else
#include <eigen3/Eigen/Dense>
#endif

#include "weft/weft.h"

static_assert(EIGEN_VERSION_AT_LEAST(3, 4, 0), "<weft/eigen.h> needs Eigen 3.4 or later.");

namespace weft {
namespace detail {

template <class Expression>
concept OfArrays = std::is_same_v<
    std::remove_const_t<typename Eigen::internal::traits<std::remove_cvref_t<Expression>>::Scalar>,
    Array>;

/// Whether it is the line with which `normalized`, `normalize` or a quaternion's `inverse` begins.
inline bool is_eigens_test_of_a_norm(Location location) {
  const std::string_view file = location.file_name(), function = location.function_name();
  const auto is_in = [&](std::string_view name) { return function.find(name) != function.npos; };
  return (file.ends_with("src/Core/Dot.h") && is_in("::normalize")) ||
         (file.ends_with("src/Geometry/Quaternion.h") && is_in("::inverse("));
}

}  // namespace detail

/// Those three are `if (z > 0) return v / sqrt(z); else return v;` or the like, and as members of a
/// template they cannot be replaced. So for them `z` becomes 1 where the test fails, and the first
/// branch serves all values. Anywhere else this is the usual `>`.
template <std::same_as<Array> Variable>
Array operator>(Variable& z, Operand limit) {
  const Location location = limit.location();
  Array is_greater = greater({z, location}, std::move(limit));
  if (!detail::is_eigens_test_of_a_norm(location)) return is_greater;
  z = where({is_greater, location}, z, 1);
  return true;
}

}  // namespace weft

/// Those of `double`, as weak numbers.
template <>
struct std::numeric_limits<weft::Array> : std::numeric_limits<double> {
  using Limits = std::numeric_limits<double>;
  static weft::Array min() { return Limits::min(); }
  static weft::Array max() { return Limits::max(); }
  static weft::Array lowest() { return Limits::lowest(); }
  static weft::Array epsilon() { return Limits::epsilon(); }
  static weft::Array infinity() { return Limits::infinity(); }
  static weft::Array quiet_NaN() { return Limits::quiet_NaN(); }  // NOLINT(*-identifier-naming)
  static constexpr bool is_iec559 = false;
};

// NOLINTBEGIN(readability-identifier-naming): the names are Eigen's.
namespace Eigen {

template <>
struct NumTraits<weft::Array> : GenericNumTraits<weft::Array> {
  // High costs have Eigen compute each subexpression once, and write loops instead of unrolling.
  enum { ReadCost = 1, AddCost = 100, MulCost = 100 };
  static weft::Array dummy_precision() { return NumTraits<double>::dummy_precision(); }
};

/// Numbers, and matrices of them, mix with arrays.
template <weft::Number T, class Op>
struct ScalarBinaryOpTraits<weft::Array, T, Op> {
  using ReturnType = weft::Array;
};
template <weft::Number T, class Op>
struct ScalarBinaryOpTraits<T, weft::Array, Op> {
  using ReturnType = weft::Array;
};

namespace numext {

template <>
inline weft::Array maxi(const weft::Array& x, const weft::Array& y) {
  return weft::maximum(x, y);
}
template <>
inline weft::Array mini(const weft::Array& x, const weft::Array& y) {
  return weft::minimum(x, y);
}

}  // namespace numext

namespace internal {

/// Products go element by element. The blocked kernels gain nothing, and cannot mix scalars.
template <class Lhs, class Rhs>
  requires weft::detail::OfArrays<Lhs> || weft::detail::OfArrays<Rhs>
struct product_type<Lhs, Rhs> {
  static constexpr bool kIsInner = traits<std::remove_cvref_t<Lhs>>::RowsAtCompileTime == 1 &&
                                   traits<std::remove_cvref_t<Rhs>>::ColsAtCompileTime == 1;
  enum { value = kIsInner ? InnerProduct : CoeffBasedProductMode, ret = value };
};

}  // namespace internal

}  // namespace Eigen
// NOLINTEND(readability-identifier-naming)
