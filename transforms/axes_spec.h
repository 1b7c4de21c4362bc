// The `in_axes` and `out_axes` options of `vmap` and `pmap`.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "weft/core/array.h"
#include "weft/core/tree.h"

namespace weft {

class AxesSpec;

namespace detail {

using LeafAxes = std::vector<std::optional<int>>;

/// An axis for each leaf of a tree whose parts have these numbers of leaves. Throws if a list has
/// another length. Errors call the spec `option`.
LeafAxes axes_for_leaves(const AxesSpec& spec, const char* option,
                         std::span<const std::size_t> leaf_counts);

}  // namespace detail

/// The axis of an array that is mapped, or `none`. A negative axis counts from the end.
struct MappedAxis {
  MappedAxis(None /*unmapped*/) {}
  template <std::integral T>
  MappedAxis(T position) : axis(static_cast<int>(position)) {}

  std::optional<int> axis;
};

/// One axis for everything, as in `0` or `none`, or a list such as `{none, 0}` with an entry for
/// each argument, or for each part of a result. An entry covers a whole tree.
class AxesSpec {
 public:
  AxesSpec();
  AxesSpec(None unmapped);
  template <std::integral T>
  AxesSpec(T axis) : entries_{axis} {}
  AxesSpec(std::initializer_list<MappedAxis> list);
  AxesSpec(std::vector<MappedAxis> list);

 private:
  friend detail::LeafAxes detail::axes_for_leaves(const AxesSpec& spec, const char* option,
                                                  std::span<const std::size_t> leaf_counts);
  std::vector<MappedAxis> entries_;
  bool is_list_ = false;
};

namespace detail {

/// How many leaves each element of a tuple or vector has, or each member of a struct. Any other
/// tree is a single part.
template <class T>
std::vector<std::size_t> leaf_counts_of_parts(const T& tree) {
  [[maybe_unused]] const auto count = [](const auto&... parts) {
    return std::vector<std::size_t>{tree_leaves(parts).size()...};
  };
  if constexpr (TupleTree<T>) {
    return std::apply(count, tree);
  } else if constexpr (StructTree<T>) {
    return std::apply(count, tie_members(tree));
  } else if constexpr (kIsA<T, std::vector>) {
    std::vector<std::size_t> counts;
    counts.reserve(tree.size());
    for (const typename T::value_type& part : tree) counts.push_back(tree_leaves(part).size());
    return counts;
  } else {
    return count(tree);
  }
}

/// The extent that all mapped axes share. Throws if an axis is out of range, if extents differ from
/// each other or from `given`, or if there is neither a mapped leaf nor `given`.
std::int64_t mapped_extent(std::span<const Array> leaves, std::span<const std::optional<int>> axes,
                           std::optional<std::int64_t> given = {});

/// Moves an axis that `mapped_extent` has checked to the front.
Array mapped_axis_to_front(const Array& argument, int axis);
/// Moves the leading axis to where `out_axes` wants it. Throws if that is out of range.
Array mapped_axis_from_front(const Array& result, int axis);

}  // namespace detail
}  // namespace weft
