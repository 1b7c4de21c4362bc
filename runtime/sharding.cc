#include "weft/runtime/sharding.h"

#include <algorithm>

#include "weft/base/fail.h"
#include "weft/ir/dims.h"
#include "weft/runtime/layout.h"
#include "weft/runtime/transfer.h"

namespace weft {
namespace {

using detail::fail;

/// The position of the named axis, or -1.
int find_axis(const std::vector<Mesh::Axis>& axes, const std::string& name) {
  const auto found = std::ranges::find(axes, name, &Mesh::Axis::name);
  return found == axes.end() ? -1 : static_cast<int>(found - axes.begin());
}

Dims sizes_of(const Mesh& mesh) {
  Dims sizes;
  for (const Mesh::Axis& axis : mesh.axes()) sizes.push_back(axis.size);
  return sizes;
}

/// The last axis that the layout cuts, or else the first. A scalar has -1.
int last_cut(const runtime::Layout& layout, const ir::Type& whole) {
  int cut = whole.rank() - 1;
  while (cut > 0 && layout.block[cut] == whole.shape[cut]) --cut;
  return cut;
}

bool is_one_run(const runtime::Layout& layout, const ir::Type& whole) {
  return last_cut(layout, whole) <= 0;
}

/// Calls `copy(offset in the whole, offset in the block, bytes)` for each contiguous run of a
/// block.
template <class Copy>
void for_each_run(const runtime::Layout& layout, int shard, const ir::Type& whole, Copy copy) {
  const int cut = last_cut(layout, whole);
  if (whole.size() == 0) return;
  if (cut < 0) return copy(0, 0, whole.bytes());

  const Dims strides = ir::strides_of(whole.shape);
  const Dims& origin = layout.origins[shard];
  const std::int64_t run_bytes = layout.block[cut] * strides[cut] * itemsize(whole.dtype);
  const std::int64_t runs = ir::product(ir::subrange(layout.block, 0, cut));
  for (std::int64_t run = 0; run < runs; ++run) {
    std::int64_t offset = origin[cut] * strides[cut], rest = run;
    for (int axis = cut - 1; axis >= 0; rest /= layout.block[axis--]) {
      offset += (origin[axis] + rest % layout.block[axis]) * strides[axis];
    }
    copy(offset * itemsize(whole.dtype), run * run_bytes, run_bytes);
  }
}

}  // namespace

Mesh::Mesh(std::vector<Device> devices, std::vector<Axis> axes, Location location)
    : devices_(std::move(devices)), axes_(std::move(axes)) {
  const detail::CallSite site("Mesh", location);
  runtime::check_distinct(devices_);
  for (int i = 0; i < std::ssize(axes_); ++i) {
    const auto& [name, size] = axes_[i];
    if (name.empty() || find_axis(axes_, name) != i) fail("each axis needs a name of its own");
    if (size < 1 || size > std::ssize(devices_)) {
      fail("axis \"{}\" cannot have size {} with {} devices", name, size, devices_.size());
    }
  }
  if (const Dims sizes = sizes_of(*this); ir::product(sizes) != std::ssize(devices_)) {
    fail("a mesh of shape {} needs {} devices, but {} were given", format_as(sizes),
         ir::product(sizes), devices_.size());
  }
}

Sharding::Sharding(Mesh mesh, std::vector<Split> splits, Location location)
    : mesh_(std::move(mesh)), splits_(std::move(splits)) {
  const detail::CallSite site("Sharding", location);
  for (const Split& split : splits_) {
    if (split.name.empty()) continue;
    if (find_axis(mesh_.axes(), split.name) < 0) fail("the mesh has no axis \"{}\"", split.name);
    if (std::ranges::count(splits_, split.name, &Split::name) > 1) {
      fail("mesh axis \"{}\" can split only one axis of an array", split.name);
    }
  }
}

namespace runtime {

Layout layout_of(const Sharding& sharding, const Shape& shape) {
  const Mesh& mesh = sharding.mesh();
  if (std::ssize(sharding.splits()) > shape.size()) {
    fail("the sharding describes {} axes, but the array's shape is {}", sharding.splits().size(),
         format_as(shape));
  }
  const Dims sizes = sizes_of(mesh), strides = ir::strides_of(sizes);
  const auto count = std::ssize(mesh.devices());
  Layout layout{mesh.devices(), std::vector(count, Dims::filled(shape.size(), 0)), shape};
  for (int axis = 0; axis < std::ssize(sharding.splits()); ++axis) {
    const int mesh_axis = find_axis(mesh.axes(), sharding.splits()[axis].name);
    if (mesh_axis < 0) continue;
    if (shape[axis] % sizes[mesh_axis] != 0) {
      fail("cannot split axis {} of shape {} over {} devices", axis, format_as(shape),
           sizes[mesh_axis]);
    }
    layout.block[axis] /= sizes[mesh_axis];
    for (int device = 0; device < count; ++device) {
      const std::int64_t coordinate = device / strides[mesh_axis] % sizes[mesh_axis];
      layout.origins[device][axis] = coordinate * layout.block[axis];
    }
  }
  layout.is_by_rows = !shape.empty() && shape[0] == count && layout.block[0] == 1;
  return layout;
}

Layout layout_by_rows(std::vector<Device> devices, const Shape& shape) {
  const auto rows = std::ssize(devices);
  return layout_of(Sharding(Mesh(std::move(devices), {{"rows", rows}}), {"rows"}), shape);
}

void check_distinct(std::span<const Device> devices) {
  if (devices.empty()) fail("the list of devices is empty");
  for (const Device device : devices) {
    if (std::ranges::count(devices, device) > 1) {
      fail("device {} is listed more than once", format_as(device));
    }
  }
}

// A block of several runs crosses between two memories in one piece.

SharedBuffer extract_block(const Layout& layout, int shard, const ir::Type& type,
                           const SharedBuffer& whole) {
  const Memory memory = memory_of(layout.devices[shard]);
  // Devices with one memory share a repeated array. Rows stay apart, for `pmap` to update in place.
  if (layout.block == type.shape && !layout.is_by_rows && !whole->is_borrowed()) {
    return moved_to(memory, whole);
  }
  const SharedBuffer block = Buffer::allocate(ir::Type{type.dtype, layout.block}.bytes(),
                                              is_one_run(layout, type) ? memory : whole->memory());
  for_each_run(layout, shard, type, [&](auto in_whole, auto in_block, auto bytes) {
    copy_bytes({block, in_block}, {whole, in_whole}, bytes);
  });
  return moved_to(memory, block);
}

SharedBuffer join_blocks(const Layout& layout, const ir::Type& type,
                         std::span<const SharedBuffer> blocks, Memory memory) {
  SharedBuffer whole = Buffer::allocate(type.bytes(), memory);
  for (int shard = 0; shard < std::ssize(blocks); ++shard) {
    const SharedBuffer block =
        is_one_run(layout, type) ? blocks[shard] : moved_to(memory, blocks[shard]);
    for_each_run(layout, shard, type, [&](auto in_whole, auto in_block, auto bytes) {
      copy_bytes({whole, in_whole}, {block, in_block}, bytes);
    });
  }
  return whole;
}

}  // namespace runtime

Sharding::Split::Split(const char* mesh_axis) : name(mesh_axis) {}
Sharding::Split::Split(std::string mesh_axis) : name(std::move(mesh_axis)) {}

}  // namespace weft
