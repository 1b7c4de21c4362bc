// The small classes that options are made of. They convert from whatever is natural to write, so
// `.axis = 0`, `.axis = {0, 2}` and `.axis = v.size()` all compile.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

#include "weft/core/array.h"

namespace weft {

class PadWidths;

namespace detail {

/// The low and the high widths of `count` axes. Throws if they were given for another number.
std::pair<Dims, Dims> widths_for_axes(const PadWidths& widths, int count);

/// Converts from `bool` alone, so that `sum(x, {0, 1})` cannot mean axis 0 with `keepdims`.
class Flag {
 public:
  template <std::same_as<bool> Bool>
  constexpr Flag(Bool value) : value_(value) {}
  constexpr operator bool() const { return value_; }

 private:
  bool value_;
};

/// Any integer, or `none`.
struct OptionalInteger : std::optional<std::int64_t> {
  constexpr OptionalInteger(None /*absent*/ = none) {}
  template <std::integral T>
  constexpr OptionalInteger(T integer) : optional(static_cast<std::int64_t>(integer)) {}
};

/// An `Operand` that is not a bare number, for overloads that must leave numbers to others.
struct ArrayOperand : Operand {
  template <std::derived_from<Array> T>
  ArrayOperand(const T& array, Location location = Location::current())
      : Operand(array, location) {}
};

}  // namespace detail

/// One axis, counted from the end if negative. With `none` the array is flattened first.
using Axis = detail::OptionalInteger;

/// One axis or a list of them. The default, `none`, means all.
class Axes {
 public:
  Axes(None /*all*/ = none) {}
  template <std::integral T>
  Axes(T axis) : list_(Dims(axis)) {}
  Axes(std::initializer_list<detail::AnyInteger> axes) : list_(Dims(axes)) {}
  template <std::integral T>
  Axes(const std::vector<T>& axes) : list_(Dims(axes)) {}
  Axes(Dims axes) : list_(std::move(axes)) {}

  /// The axes as they were given, or nothing for all.
  const std::optional<Dims>& list() const { return list_; }

 private:
  std::optional<Dims> list_;
};

struct AxesOptions {
  Axes axis = none;
};

/// The counts of elements to add before and after each axis: `{{1, 1}, {0, 2}}`. One number, or one
/// pair, serves every axis.
class PadWidths {
 public:
  struct Pair {
    Pair(detail::AnyInteger before, detail::AnyInteger after)
        : low(before.value), high(after.value) {}
    std::int64_t low, high;
  };

  template <std::integral T>
  PadWidths(T width) : PadWidths(detail::AnyInteger(width), detail::AnyInteger(width)) {}
  PadWidths(detail::AnyInteger low, detail::AnyInteger high);
  PadWidths(std::initializer_list<Pair> pairs);
  template <std::integral T>
  PadWidths(const std::vector<std::pair<T, T>>& pairs) {
    for (const auto& [low, high] : pairs) pairs_.emplace_back(low, high);
  }

 private:
  friend std::pair<Dims, Dims> detail::widths_for_axes(const PadWidths& widths, int count);
  std::vector<Pair> pairs_;
};

}  // namespace weft
