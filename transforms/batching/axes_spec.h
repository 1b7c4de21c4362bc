// The `in_axes` and `out_axes` options of `vmap` and `pmap`.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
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
/// The entry for one part, or `none` if the list is too short.
std::optional<int> axis_of_part(const AxesSpec& spec, std::size_t part);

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
  friend std::optional<int> detail::axis_of_part(const AxesSpec& spec, std::size_t part);
  std::vector<MappedAxis> entries_;
  bool is_list_ = false;
};

namespace detail {

/// Calls `use` on each element of a tuple or a sequence, or on each member of a struct. Any other
/// tree is a single part.
template <class T, class Use>
void for_each_part(const T& tree, const Use& use) {
  [[maybe_unused]] const auto use_all = [&](const auto&... parts) -> void { (use(parts), ...); };
  if constexpr (kKindOf<T> == TreeKind::kTuple) {
    std::apply(use_all, tree);
  } else if constexpr (kKindOf<T> == TreeKind::kStruct) {
    with_members(tree, use_all);
  } else if constexpr (kKindOf<T> == TreeKind::kSequence || kKindOf<T> == TreeKind::kFixedArray) {
    for (const typename T::value_type& part : tree) use(part);
  } else {
    use(tree);
  }
}

/// Counts the leaves of trees, leaving out those of a shared object that it has counted before.
class LeafCounter : public TreeVisitor {
 public:
  template <class T>
  std::size_t count(const T& tree) {
    count_ = 0;
    visit_(tree);
    return count_;
  }
  void leaf(const Array& /*array*/) { ++count_; }

 private:
  std::size_t count_ = 0;
  Visit<LeafCounter> visit_{*this};
};

[[noreturn]] void throw_shared_by_two_axes();

/// How many of the tree's leaves each part has. An object that several parts share belongs to the
/// first, so this throws if `spec` gives them different axes.
template <class T>
std::vector<std::size_t> leaf_counts_of_parts(const T& tree, const AxesSpec& spec) {
  std::vector<std::size_t> counts;
  LeafCounter counter;
  for_each_part(tree, [&](const auto& part) { counts.push_back(counter.count(part)); });
  if constexpr (holds<T>(Content::kSharedPointer)) {
    std::map<std::optional<int>, LeafCounter> counters;
    std::size_t i = 0;
    for_each_part(tree, [&](const auto& part) {
      if (counters[axis_of_part(spec, i)].count(part) != counts[i]) throw_shared_by_two_axes();
      ++i;
    });
  }
  return counts;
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
