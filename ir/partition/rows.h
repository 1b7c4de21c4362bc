// What each device has, or needs, of an array. See partition.h. Internal.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "weft/ir/op.h"

namespace weft::ir::partition {

/// In place of the axis along which an array is split.
inline constexpr int kNotSplit = -1;

/// These round down and up, below zero too.
std::int64_t floor_quotient(std::int64_t a, std::int64_t b);
std::int64_t ceil_quotient(std::int64_t a, std::int64_t b);

struct Range {
  std::int64_t first = 0, end = 0;

  bool empty() const { return end <= first; }
  std::int64_t size() const { return end - first; }
  Range operator+(std::int64_t distance) const { return {first + distance, end + distance}; }
  Range operator-(std::int64_t distance) const { return *this + -distance; }
  friend bool operator==(const Range& a, const Range& b) {
    return (a.empty() && b.empty()) || (a.first == b.first && a.end == b.end);
  }
};
Range intersection(Range a, Range b);
/// The least range that holds both.
Range hull(Range a, Range b);

/// A window of `count` rows on each device. A *row* is a position along the axis that is split.
///
/// The 10 rows of an array on 4 devices have windows of 3 that start at 0, 3, 6 and 9. The last
/// device needs only row 9. Its other two are *spare*, and may hold anything.
struct Rows {
  std::int64_t count = 0;
  /// By device, both in rows of the whole array. A window may stick out, but what is needed not.
  Dims starts;
  std::vector<Range> needed;

  int devices() const { return starts.size(); }
  /// By device: the needed rows, counted from the start of its window.
  std::vector<Range> needed_in_windows() const;
  /// Whether several devices all need the same.
  bool are_alike() const;
  friend bool operator==(const Rows&, const Rows&) = default;
};

/// The blocks in which an array is stored: equal ones, rounded up.
Rows blocks_of(std::int64_t extent, int devices);
Rows on_all_devices(Range rows, int devices);

/// The windows that lead to `rows`, for an operand of which row r of the result takes `reach` rows
/// from `r * step + offset` on.
Rows rows_before(const Rows& rows, std::int64_t step, std::int64_t offset, std::int64_t reach);

/// The part of some windows that lies in one piece of an array, such as the inside of a pad.
struct Overlap {
  /// In rows of the piece, and no longer than some device needs.
  Rows rows;
  /// Where they begin in the windows.
  std::int64_t offset;
};
std::optional<Overlap> overlap(const Rows& rows, Range piece);

/// How far into `outer` the windows of `inner` start, if they are part of it on all devices.
std::optional<std::int64_t> offset_within(const Rows& inner, const Rows& outer);
/// Windows that hold both, if they overlap in the same way on all devices.
std::optional<Rows> merged(const Rows& a, const Rows& b);

/// One way for the devices to hold an array.
struct Form {
  enum class Kind : std::uint8_t {
    /// Each has all of it.
    kWhole,
    kRows,
    /// Each has an array of its shape, and `combiner` makes it of those. Halves are held in f32.
    /// With `kOr` one device has each element's bits as an unsigned integer, and the others zeros.
    kPartial,
  };
  Kind kind = Kind::kWhole;
  int axis = kNotSplit;
  Rows rows = {};
  const Primitive* combiner = nullptr;
  /// The fingerprint of the product that needs it, if one does. Only equal products share a
  /// gathered weight, so the backward pass, whose products are transposed, gathers it again.
  std::string product = {};

  static Form whole() { return {}; }
  static Form of(int axis, Rows rows) { return {Kind::kRows, axis, std::move(rows)}; }
  static Form partial(const Primitive& combiner) {
    return {.kind = Kind::kPartial, .combiner = &combiner};
  }
  /// The stored blocks, or the whole for `kNotSplit`.
  static Form blocks(const Type& type, int axis, int devices);

  bool is(Kind other) const { return kind == other; }
  /// The type of one device's share of an array.
  Type share_of(Type type) const;
  friend bool operator==(const Form&, const Form&) = default;
};
using Forms = std::vector<Form>;

/// The axis along which all forms are rows that differ between devices, or `kNotSplit`.
int common_axis(const Forms& forms);

}  // namespace weft::ir::partition
