// `associative_scan`: running totals of any associative function, in parallel.
#pragma once

#include <optional>
#include <span>
#include <tuple>

#include "weft/transforms/control.h"
#include "weft/transforms/linear.h"

namespace weft {

struct AssociativeScanOptions {
  /// Whether the totals run from the last element to the first.
  detail::Flag reverse = false;
  Axis axis = 0;
};

namespace detail {

/// `combine` takes the leaves of the earlier elements and then those of the later.
Arrays associative_scan_flat(const FlatFunction& combine, const Arrays& leaves,
                             const AssociativeScanOptions& options);

}  // namespace detail

/// The tree whose element i along an axis is `combine` of elements 0 to i. `combine(earlier,
/// later)` gets trees that still have this axis, and must treat its elements apart. It is called
/// about 2 log2(n) times, so the program stays short.
template <class Combine = detail::BinaryOperation, class T>
T associative_scan(Combine combine, const T& elements, const AssociativeScanOptions& options = {},
                   Location location = Location::current()) {
  const detail::CallSite site("associative_scan", location);
  const auto flat = [&](std::span<const Array> leaves) {
    const T earlier = detail::take_tree(elements, leaves);
    const T later = detail::take_tree(elements, leaves);
    const T total = detail::call_user(combine, std::tuple<T, T>(earlier, later));
    detail::check_structure_kept("the elements and their combination", elements, total);
    return tree_leaves(total);
  };
  return detail::with_leaves(elements,
                             detail::associative_scan_flat(flat, tree_leaves(elements), options));
}

}  // namespace weft
