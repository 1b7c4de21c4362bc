// Reading and updating parts of arrays.
//
// A C++ integer that is out of range throws. An index in an `Array` may be traced, so it cannot:
// reads clamp it, writes drop it, and `take` fills in a marker. Negative indices count from the
// end.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "weft/core/array.h"
#include "weft/core/ops/options.h"

namespace weft {
namespace detail {

struct IndexSlice {
  OptionalInteger start, stop, step;
};
struct Ellipsis {};

}  // namespace detail

/// Python's `...`: all of the axes that the other indices leave.
inline constexpr detail::Ellipsis ellipsis;
/// Inserts an axis of extent 1.
inline constexpr None newaxis;

/// Python's `:stop`, or with no argument `:`.
inline detail::IndexSlice slice(detail::OptionalInteger stop = none) { return {none, stop, none}; }
/// Python's `start:stop:step`. Each may be `none`.
inline detail::IndexSlice slice(detail::OptionalInteger start, detail::OptionalInteger stop,
                                detail::OptionalInteger step = none) {
  return {start, stop, step};
}

/// What goes between brackets: one item, or several in braces.
class Index {
 public:
  /// An integer, a slice, an array of integers or bools, `ellipsis` or `newaxis`.
  struct Item {
    template <std::integral T>
      requires(!std::same_as<T, bool>)
    Item(T position) : value(static_cast<std::int64_t>(position)) {}
    template <std::derived_from<Array> T>
    Item(const T& positions) : value(std::in_place_type<Array>, positions) {}
    Item(detail::IndexSlice range);
    Item(detail::Ellipsis rest);
    Item(None axis);

    std::variant<std::int64_t, Array, detail::IndexSlice, detail::Ellipsis, None> value;
  };

  template <class T>
    requires(!std::same_as<T, Index>) && std::convertible_to<const T&, Item>
  Index(const T& item, Location location = Location::current())
      : items_(1, Item(item)), location_(location) {}
  Index(std::initializer_list<Item> items, Location location = Location::current());
  Index(std::vector<Item> items, Location location = Location::current());

  const std::vector<Item>& items() const { return items_; }
  Location location() const { return location_; }

 private:
  std::vector<Item> items_;
  Location location_;
};

struct UpdateOptions {
  /// What happens to an index that is out of range: "drop" or "clip".
  std::string_view mode = "drop";
};

/// The elements that `x.at(index)` selects. Each method gives an updated copy of `x`, with its
/// dtype. Values broadcast, and repeated indices all take effect, in order.
class Updater {
 public:
  /// Replaces them. Of repeated indices, the last wins.
  [[nodiscard]] Array set(Operand values, const UpdateOptions& options = {}) const;
  /// These combine them with the values.
  [[nodiscard]] Array add(Operand values, const UpdateOptions& options = {}) const;
  [[nodiscard]] Array multiply(Operand values, const UpdateOptions& options = {}) const;
  [[nodiscard]] Array min(Operand values, const UpdateOptions& options = {}) const;
  [[nodiscard]] Array max(Operand values, const UpdateOptions& options = {}) const;

 private:
  friend class Array;
  Updater(Array array, Index index);

  Array array_;
  Index index_;
};

struct TakeOptions {
  Axis axis = none;
  /// What an index that is out of range reads: "fill", "clip" or "wrap".
  std::string_view mode = "fill";
  /// By default NaN, the least signed or the greatest unsigned integer, or true.
  std::optional<Array> fill_value = {};
};
/// The slices of `x` at `indices` along an axis, whose place the axes of `indices` take.
Array take(Operand x, Operand indices, const TakeOptions& options = {});

struct TakeAlongAxisOptions {
  Axis axis = -1;
  std::string_view mode = "fill";
  std::optional<Array> fill_value = {};
};
/// Looks up each row of `indices` in the matching row of `x`. Both have one rank.
Array take_along_axis(Operand x, Operand indices, const TakeAlongAxisOptions& options = {});
Array take_along_axis(Operand x, Operand indices, int axis);

/// The window of shape `sizes` at scalar `starts`, which may be traced. It is moved to fit.
Array dynamic_slice(Operand x, const std::vector<Array>& starts, const Shape& sizes);
/// A copy of `x` with `update` at `starts`. The window is moved to fit.
Array dynamic_update_slice(Operand x, Operand update, const std::vector<Array>& starts);

/// Row i is the sum of the rows of `data` whose id is i. Other ids, negative ones too, are dropped.
Array segment_sum(Operand data, Operand segment_ids, std::int64_t segment_count);

}  // namespace weft
