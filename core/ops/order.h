// Sorting and searching. NaN counts as the greatest value, and -0 equals 0.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "weft/core/array.h"
#include "weft/core/ops/options.h"

namespace weft {

struct SortOptions {
  Axis axis = -1;
  detail::Flag descending = false;
};
/// A stable sort along an axis.
Array sort(Operand x);
Array sort(Operand x, const SortOptions& options);
/// The i32 indices that `sort` takes the elements from.
Array argsort(Operand x);
Array argsort(Operand x, const SortOptions& options);

/// The `k` greatest elements along the last axis, greatest first, and their indices.
std::pair<Array, Array> top_k(Operand x, std::int64_t k);

struct SearchOptions {
  /// "left" for the first position that keeps the order, or "right" for the last.
  std::string_view side = "left";
};
/// The i32 positions at which `values` would go into the ascending vector `sorted`.
Array searchsorted(Operand sorted, Operand values, const SearchOptions& options = {});

struct InterpOptions {
  /// The results outside the points. By default, the first and the last of `values`.
  std::optional<Array> left = {};
  std::optional<Array> right = {};
};
/// The piecewise linear function through ascending `points` and their `values`, at `x`.
Array interp(Operand x, Operand points, Operand values, const InterpOptions& options = {});

}  // namespace weft
