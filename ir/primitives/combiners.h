// The four ways to combine two numbers, which elementwise operations, reductions and collectives
// share. Internal.
#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>
#include <functional>
#include <type_traits>

#include "weft/ir/primitives.h"

namespace weft::ir {

/// Integers are computed as unsigned, where overflow wraps.
template <class Operation>
struct Wrapping {
  template <class T>
  T operator()(T a, T b) const {
    using Computed = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
    return static_cast<T>(Operation{}(static_cast<Computed>(a), static_cast<Computed>(b)));
  }
};

using Add = Wrapping<std::plus<>>;

struct Multiply {
  template <class T>
  T operator()(T a, T b) const {
    if constexpr (ComplexNumber<T>) {
      // As in NumPy. C++ would try to make an infinity of a NaN.
      return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
    } else {
      return Wrapping<std::multiplies<>>{}(a, b);
    }
  }
};

struct Maximum {
  template <std::totally_ordered T>
  T operator()(T a, T b) const {
    if constexpr (std::is_floating_point_v<T>) {
      return a > b || std::isnan(a) || (a == b && std::signbit(b)) ? a : b;
    } else {
      return a > b ? a : b;
    }
  }
};

struct Minimum {
  template <std::totally_ordered T>
  T operator()(T a, T b) const {
    if constexpr (std::is_floating_point_v<T>) {
      return -Maximum{}(-a, -b);
    } else {
      return a < b ? a : b;
    }
  }
};

/// Calls `f` with the function object for `kAdd`, `kMul`, `kMax` or `kMin`.
template <class F>
decltype(auto) with_combiner(const Primitive& combiner, F f) {
  if (&combiner == &kAdd) return f(Add{});
  if (&combiner == &kMul) return f(Multiply{});
  return &combiner == &kMax ? f(Maximum{}) : f(Minimum{});
}

}  // namespace weft::ir
