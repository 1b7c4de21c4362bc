// `Static`, which marks a part of a tree as holding no array.
#pragma once

#include <compare>
#include <concepts>
#include <iosfwd>
#include <memory>
#include <type_traits>
#include <utility>

#include "weft/core/array.h"
#include "weft/core/tree/type_names.h"

namespace weft {

/// A member or an argument that is not an array, and that `grad` passes through. It converts from
/// and to its `T`. A `T` that is not a tree is compared with its own `==`.
///
///   struct Norm { Array gain; Static<float> epsilon = 1e-5f; };
template <class T>
class Static {
 public:
  constexpr Static()
    requires std::is_default_constructible_v<T>
      : value_() {}
  template <std::convertible_to<T> From = T>
    requires(!std::is_same_v<std::remove_cvref_t<From>, Static>)
  constexpr Static(From&& value) : value_(converted(std::forward<From>(value))) {}

  constexpr operator const T&() const { return value_; }
  constexpr const T& operator*() const { return value_; }
  constexpr T& operator*() { return value_; }
  constexpr const T* operator->() const { return std::addressof(value_); }
  constexpr T* operator->() { return std::addressof(value_); }

  /// A number meets arrays as a bare number does. C++ would not chain the two conversions.
  operator Operand() const
    requires Number<T>
  {
    return {value_, Location()};
  }

 private:
  /// Parentheses would also try the explicit constructors, and Eigen has one that takes anything.
  template <class From>
  static constexpr T converted(From&& value) {
    return std::forward<From>(value);
  }

  T value_;
};

template <class T>
Static(T) -> Static<T>;

// Among `Static`s alone, these decide for C++'s operators, which would tie with those of arrays.

template <class T>
constexpr auto operator!(const Static<T>& x) -> decltype(!*x) {
  return !*x;
}
template <class T>
constexpr auto operator-(const Static<T>& x) -> decltype(-*x) {
  return -*x;
}

#define WEFT_STATIC_OPERATOR(op)                                                             \
  template <class T, class U>                                                                \
  constexpr auto operator op(const Static<T>& x, const Static<U>& y)->decltype((*x)op(*y)) { \
    return (*x)op(*y);                                                                       \
  }
WEFT_STATIC_OPERATOR(+)
WEFT_STATIC_OPERATOR(-)
WEFT_STATIC_OPERATOR(*)
WEFT_STATIC_OPERATOR(/)
WEFT_STATIC_OPERATOR(%)
WEFT_STATIC_OPERATOR(==)
WEFT_STATIC_OPERATOR(<=>)
#undef WEFT_STATIC_OPERATOR

/// The `==` of a string or a container is a template, which no conversion would reach.
template <class T, class Other>
  requires(std::is_class_v<T> && !detail::kIsA<Other, Static>)
constexpr auto operator==(const Static<T>& x, const Other& y) -> decltype(*x == y) {
  return *x == y;
}

template <class T>
auto operator<<(std::ostream& out, const Static<T>& x) -> decltype(out << *x) {
  return out << *x;
}

/// For fmt.
template <class T>
constexpr const T& format_as(const Static<T>& x) {
  return *x;
}

}  // namespace weft
