#include "weft/transforms/batching/axes_spec.h"

#include "weft/base/fail.h"
#include "weft/core/ops/internal.h"

namespace weft::detail {
namespace {

bool has_axis(const Array& array, int axis) { return axis >= -array.ndim() && axis < array.ndim(); }
int from_start(const Array& array, int axis) { return axis < 0 ? axis + array.ndim() : axis; }

}  // namespace

LeafAxes axes_for_leaves(const AxesSpec& spec, const char* option,
                         std::span<const std::size_t> leaf_counts) {
  if (spec.is_list_ && spec.entries_.size() != leaf_counts.size()) {
    fail("{} is a list of {} for {} value(s): give an entry for each, or one axis for all", option,
         spec.entries_.size(), leaf_counts.size());
  }
  LeafAxes axes;
  for (std::size_t part = 0; part < leaf_counts.size(); ++part) {
    axes.insert(axes.end(), leaf_counts[part], axis_of_part(spec, part));
  }
  return axes;
}

std::optional<int> axis_of_part(const AxesSpec& spec, std::size_t part) {
  if (!spec.is_list_) return spec.entries_[0].axis;
  return part < spec.entries_.size() ? spec.entries_[part].axis : std::nullopt;
}

void throw_shared_by_two_axes() {
  fail(
      "two values share an object through std::shared_ptr, but are mapped over different axes: "
      "give them one axis, or give each an object of its own");
}

std::int64_t mapped_extent(std::span<const Array> leaves, std::span<const std::optional<int>> axes,
                           std::optional<std::int64_t> given) {
  if (given && *given < 0) fail("axis_size is {}, and must not be negative", *given);
  std::optional<std::int64_t> common = given;
  const Array* first = nullptr;
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    const ir::Type& type = leaves[i].type(current_site().location);
    const std::optional<int> axis = axes[i];
    if (!axis) continue;
    if (!has_axis(leaves[i], *axis)) {
      fail("cannot map axis {} of {}: give `none` in in_axes for an argument that is not mapped",
           *axis, format_as(type));
    }
    const std::int64_t extent = type.shape[from_start(leaves[i], *axis)];
    if (given && extent != *given) {
      fail("axis_size is {}, but axis {} of {} has size {}", *given, *axis, format_as(type),
           extent);
    }
    if (common && extent != *common) {
      fail("the mapped axes of {} and {} differ in size: {} != {}", format_as(first->type()),
           format_as(type), *common, extent);
    }
    if (!first) first = &leaves[i];
    common = extent;
  }
  if (!common) fail("no array is mapped: in_axes must give an axis for at least one");
  return *common;
}

Array mapped_axis_to_front(const Array& argument, int axis) {
  return strict::move_axis(argument, from_start(argument, axis), 0);
}

Array mapped_axis_from_front(const Array& result, int axis) {
  if (!has_axis(result, axis)) {
    fail("out_axes is {}, which is out of range for a result of {}", axis,
         format_as(result.type()));
  }
  return strict::move_axis(result, 0, from_start(result, axis));
}

}  // namespace weft::detail

namespace weft {

AxesSpec::AxesSpec() : entries_{0} {}
AxesSpec::AxesSpec(None unmapped) : entries_{unmapped} {}
AxesSpec::AxesSpec(std::initializer_list<MappedAxis> list) : entries_(list), is_list_(true) {}
AxesSpec::AxesSpec(std::vector<MappedAxis> list) : entries_(std::move(list)), is_list_(true) {}

}  // namespace weft
