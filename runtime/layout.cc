#include "weft/runtime/layout.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/runtime/platform.h"
#include "weft/runtime/transfer.h"

namespace weft::runtime {
namespace {

using detail::each, detail::fail;

/// The last axis that the layout cuts, or else the first. A scalar has -1.
int last_cut(const Layout& layout, const ir::Type& whole) {
  int cut = whole.rank() - 1;
  while (cut > 0 && layout.block[cut] == whole.shape[cut]) --cut;
  return cut;
}

bool is_one_run(const Layout& layout, const ir::Type& whole) {
  return last_cut(layout, whole) <= 0;
}

void check_rank(const Sharding& sharding, int rank) {
  if (std::ssize(sharding.splits()) <= rank) return;
  fail("the sharding describes {} axes, but the array has {}", sharding.splits().size(), rank);
}

Shape block_of(const Sharding& sharding, Shape shape) {
  for (int axis = 0; axis < std::ssize(sharding.splits()); ++axis) {
    for (const auto& [name, size] : sharding.mesh().axes()) {
      if (name == sharding.splits()[axis].name) shape[axis] = ir::ceil_div(shape[axis], size);
    }
  }
  return shape;
}

}  // namespace

Layout layout_of(const Sharding& sharding, const Shape& shape) {
  const std::vector<Device>& devices = sharding.mesh().devices();
  const std::vector<Dims> places = places_by_rank(sharding, shape.size());
  Layout layout{
      .devices = {}, .origins = {}, .block = block_of(sharding, shape), .sharding = sharding};
  for (std::int64_t rank = 0; rank < std::ssize(devices); ++rank) {
    if (!is_local(devices[rank])) continue;
    layout.devices.push_back(devices[rank]);
    Dims& origin = layout.origins.emplace_back(places[rank]);
    for (int axis = 0; axis < shape.size(); ++axis) origin[axis] *= layout.block[axis];
  }
  if (layout.devices.empty()) {
    fail("none of the mesh's {} devices belongs to process {}, so that cannot hold its arrays",
         devices.size(), current_place().index);
  }
  layout.is_all_here = covers(layout, shape);
  layout.is_repeated =
      layout.is_all_here && layout.block == shape && distinct_shards(layout).size() == 1;
  layout.is_by_rows = !shape.empty() && shape[0] == std::ssize(devices) && layout.block[0] == 1 &&
                      layout.devices.size() == devices.size();
  return layout;
}

Layout layout_by_rows(std::vector<Device> devices, const Shape& shape) {
  const auto rows = std::ssize(devices);
  // This throws for a device of another process.
  for (const Device device : devices) memory_of(device);
  Layout layout = layout_of(Sharding(Mesh(std::move(devices), {{"rows", rows}}), {"rows"}), shape);
  layout.sharding.reset();
  return layout;
}

Shape extents_of(const Layout& layout, int shard, const Shape& shape) {
  Shape extents = layout.block;
  for (int axis = 0; axis < shape.size(); ++axis) {
    extents[axis] =
        std::clamp<std::int64_t>(shape[axis] - layout.origins[shard][axis], 0, extents[axis]);
  }
  return extents;
}

void for_each_run(const Layout& layout, int shard, const ir::Type& whole,
                  const std::function<void(const Run&)>& visit) {
  const int cut = last_cut(layout, whole), item = itemsize(whole.dtype);
  const Shape extents = extents_of(layout, shard, whole.shape);
  if (ir::product(extents) == 0) return;
  if (cut < 0) return visit({0, 0, whole.bytes()});

  const Dims strides = ir::strides_of(whole.shape), block_strides = ir::strides_of(layout.block);
  const Dims& origin = layout.origins[shard];
  const std::int64_t runs = ir::product(ir::subrange(extents, 0, cut));
  for (std::int64_t run = 0; run < runs; ++run) {
    std::int64_t in_whole = origin[cut] * strides[cut], in_block = 0, rest = run;
    for (int axis = cut - 1; axis >= 0; rest /= extents[axis--]) {
      in_whole += (origin[axis] + rest % extents[axis]) * strides[axis];
      in_block += rest % extents[axis] * block_strides[axis];
    }
    visit({in_whole * item, in_block * item, extents[cut] * strides[cut] * item});
  }
}

std::vector<int> distinct_shards(const Layout& layout) {
  std::set<std::vector<std::int64_t>> seen;
  std::vector<int> shards;
  for (int shard = 0; shard < std::ssize(layout.origins); ++shard) {
    if (seen.insert(detail::joined(layout.origins[shard])).second) shards.push_back(shard);
  }
  return shards;
}

bool covers(const Layout& layout, const Shape& shape) {
  std::int64_t held = 0;
  for (const int shard : distinct_shards(layout))
    held += ir::product(extents_of(layout, shard, shape));
  return held == ir::product(shape);
}

std::vector<Dims> places_by_rank(const Sharding& sharding, int array_rank) {
  check_rank(sharding, array_rank);
  const std::vector<Sharding::Split>& splits = sharding.splits();
  std::vector<Dims> places(sharding.mesh().devices().size(), Dims::filled(array_rank, 0));
  auto stride = std::ssize(places);
  for (const auto& [name, size] : sharding.mesh().axes()) {
    stride /= size;
    const auto split = std::ranges::find(splits, name, &Sharding::Split::name);
    for (std::int64_t rank = 0; split != splits.end() && rank < std::ssize(places); ++rank) {
      places[rank][split - splits.begin()] = rank / stride % size;
    }
  }
  return places;
}

std::vector<std::string> split_names(const Sharding& sharding) {
  std::vector<std::string> names = each(sharding.splits(), std::mem_fn(&Sharding::Split::name));
  while (!names.empty() && names.back().empty()) names.pop_back();
  return names;
}

Sharding sharding_of(const Mesh& mesh, const std::vector<std::string>& split_names) {
  std::vector<Sharding::Split> splits(split_names.begin(), split_names.end());
  while (!splits.empty() && splits.back().name.empty()) splits.pop_back();
  return {mesh, std::move(splits)};
}

ir::MeshText text_of(const Mesh& mesh) {
  const auto in_ir = [](const Mesh::Axis& axis) { return ir::MeshAxis{axis.name, axis.size}; };
  return ir::mesh_text(each(mesh.axes(), in_ir), names_of(mesh.devices()));
}

Mesh mesh_named(const ir::MeshText& text) {
  const auto from_ir = [](const ir::MeshAxis& axis) { return Mesh::Axis{axis.name, axis.size}; };
  return {each(ir::devices_of(text), device_named), each(ir::axes_of(text), from_ir)};
}

bool spans_processes(const Mesh& mesh) { return !std::ranges::all_of(mesh.devices(), is_local); }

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
  if (layout.is_repeated && !layout.is_by_rows && !whole->is_borrowed())
    return moved_to(memory, whole);
  const std::int64_t bytes = ir::Type{type.dtype, layout.block}.bytes();
  const SharedBuffer block =
      Buffer::allocate(bytes, is_one_run(layout, type) ? memory : whole->memory());
  if (extents_of(layout, shard, type.shape) != layout.block) {
    // No result depends on spare rows, but what memory happens to hold can be slow to compute with.
    const std::vector<char> zeros(bytes);
    copy_bytes({block}, {Buffer::borrow(zeros.data(), bytes)}, bytes);
  }
  for_each_run(layout, shard, type, [&](const Run& run) {
    copy_bytes({block, run.in_block}, {whole, run.in_whole}, run.bytes);
  });
  return moved_to(memory, block);
}

SharedBuffer join_blocks(const Layout& layout, const ir::Type& type,
                         std::span<const SharedBuffer> blocks, Memory memory) {
  if (!layout.is_all_here) {
    fail(
        "this {} is split over several processes, and process {} has only a part. Read that with "
        "local_part(), or call reshard(x, Sharding(mesh, {{}})) in all processes first",
        type, current_place().index);
  }
  if (layout.is_repeated) {
    const auto near = std::ranges::find(blocks, memory, &Buffer::memory);
    return moved_to(memory, near == blocks.end() ? blocks[0] : *near);
  }
  SharedBuffer whole = Buffer::allocate(type.bytes(), memory);
  for (const int shard : distinct_shards(layout)) {
    const SharedBuffer block =
        is_one_run(layout, type) ? blocks[shard] : moved_to(memory, blocks[shard]);
    for_each_run(layout, shard, type, [&](const Run& run) {
      copy_bytes({whole, run.in_whole}, {block, run.in_block}, run.bytes);
    });
  }
  return whole;
}

}  // namespace weft::runtime
