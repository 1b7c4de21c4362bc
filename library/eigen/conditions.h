// The places where Eigen takes a comparison of scalars for a `bool`, as in `return x == y;`. An
// `Array` converts only explicitly, so without these they would not compile. They read values, and
// so throw under `jit`. Programs include <weft/eigen.h>.
#pragma once

#include "weft/library/eigen/scalar.h"

namespace weft::detail {

/// Lets a visitor of bools visit arrays.
template <class Visitor>
struct VisitorOfTruths : Visitor {
  void init(const Array& x, auto... place) { Visitor::init(static_cast<bool>(x), place...); }
  void operator()(const Array& x, auto... place) {
    Visitor::operator()(static_cast<bool>(x), place...);
  }
};

}  // namespace weft::detail

// NOLINTBEGIN(readability-identifier-naming): the names are Eigen's.
namespace Eigen {
namespace numext {

template <>
inline bool equal_strict(const weft::Array& x, const weft::Array& y) {
  return static_cast<bool>(x == y);
}
template <>
inline bool isnan(const weft::Array& x) {
  return static_cast<bool>(weft::isnan(x));
}
template <>
inline bool isinf(const weft::Array& x) {
  return static_cast<bool>(weft::isinf(x));
}
template <>
inline bool isfinite(const weft::Array& x) {
  return static_cast<bool>(weft::isfinite(x));
}

}  // namespace numext

namespace internal {

template <>
struct scalar_fuzzy_impl<weft::Array> {
  using Scalar = weft::Array;
  template <class Other>
  static bool isMuchSmallerThan(const Scalar& x, const Other& y, const Scalar& precision) {
    return static_cast<bool>(weft::abs(x) <= weft::abs(y) * precision);
  }
  static bool isApprox(const Scalar& x, const Scalar& y, const Scalar& precision) {
    return isMuchSmallerThan(x - y, weft::minimum(weft::abs(x), weft::abs(y)), precision);
  }
  static bool isApproxOrLessThan(const Scalar& x, const Scalar& y, const Scalar& precision) {
    return static_cast<bool>(x <= y) || isApprox(x, y, precision);
  }
};

template <weft::detail::OfArrays X, class Y>
struct isApprox_selector<X, Y, false> {
  static bool run(const X& x, const Y& y, const weft::Array& precision) {
    return isMuchSmallerThan((x - y).matrix().norm(),
                             weft::minimum(x.matrix().norm(), y.matrix().norm()), precision);
  }
};

}  // namespace internal

#if EIGEN_VERSION_AT_LEAST(5, 0, 0)

/// A triangular solve skips zeros. A tracer never counts as one, since its derivative may not be.
template <>
struct internal::is_identically_zero_impl<weft::Array> {
  static bool run(const weft::Array& x) {
    return !weft::detail::is_tracer(x) && numext::is_exactly_zero(x);
  }
};

template <>
struct internal::max_coeff_functor<weft::Array, PropagateFast, false> {
  bool compareCoeff(const weft::Array& best, const weft::Array& x) const {
    return static_cast<bool>(x > best);
  }
};
template <>
struct internal::min_coeff_functor<weft::Array, PropagateFast, false> {
  bool compareCoeff(const weft::Array& best, const weft::Array& x) const {
    return static_cast<bool>(x < best);
  }
};

template <>
struct internal::all_visitor<weft::Array> : weft::detail::VisitorOfTruths<all_visitor<bool>> {};
template <>
struct internal::any_visitor<weft::Array> : weft::detail::VisitorOfTruths<any_visitor<bool>> {};

#else

/// A triangular solve skips zeros. A tracer never counts as one, since its derivative may not be.
template <>
inline bool numext::not_equal_strict(const weft::Array& x, const weft::Array& zero) {
  return weft::detail::is_tracer(x) || !equal_strict(x, zero);
}

#define WEFT_EIGEN_COMPARISON(op, ...)                                  \
  template <>                                                           \
  struct __VA_ARGS__ {                                                  \
    using result_type = bool;                                           \
    bool operator()(const weft::Array& x, const weft::Array& y) const { \
      return static_cast<bool>(x op y);                                 \
    }                                                                   \
  };
WEFT_EIGEN_COMPARISON(==, numext::equal_to<weft::Array>)
WEFT_EIGEN_COMPARISON(!=, numext::not_equal_to<weft::Array>)
WEFT_EIGEN_COMPARISON(==, internal::scalar_cmp_op<weft::Array, weft::Array, internal::cmp_EQ>)
WEFT_EIGEN_COMPARISON(!=, internal::scalar_cmp_op<weft::Array, weft::Array, internal::cmp_NEQ>)
WEFT_EIGEN_COMPARISON(<, internal::scalar_cmp_op<weft::Array, weft::Array, internal::cmp_LT>)
WEFT_EIGEN_COMPARISON(<=, internal::scalar_cmp_op<weft::Array, weft::Array, internal::cmp_LE>)
WEFT_EIGEN_COMPARISON(>, internal::scalar_cmp_op<weft::Array, weft::Array, internal::cmp_GT>)
WEFT_EIGEN_COMPARISON(>=, internal::scalar_cmp_op<weft::Array, weft::Array, internal::cmp_GE>)
#undef WEFT_EIGEN_COMPARISON

#endif

}  // namespace Eigen
// NOLINTEND(readability-identifier-naming)
