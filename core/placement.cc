#include "weft/core/placement.h"

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/core/bind.h"
#include "weft/core/default_floats.h"
#include "weft/core/execute/deferred.h"
#include "weft/core/storage.h"
#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"
#include "weft/runtime/transfer.h"

namespace weft::detail {
namespace {

Shape without_leading(const Array& array, int count) {
  if (array.ndim() < count) {
    fail("{} needs at least {} {}", format_as(array.type()), count, count == 1 ? "axis" : "axes");
  }
  return ir::subrange(array.shape(), count, array.ndim());
}

ir::Op reshard_to(const Sharding& sharding) {
  const auto name = [](const Sharding::Split& split) { return split.name; };
  return ir::kReshard({runtime::text_of(sharding.mesh()), each(sharding.splits(), name)});
}

}  // namespace

Array placed_from(const Array& source, Array split) {
  const Sharding& sharding = *sharding_of(split);
  if (!is_default(source)) return split;
  // One process may need the f64 value alone, so across processes that is computed whole.
  if (runtime::spans_processes(sharding.mesh())) return with_origin_of(std::move(split), source);
  follow_op(reshard_to(sharding), {&source, 1}, {&split, 1});
  return split;
}

Array distribute(Array whole, runtime::Layout layout) {
  std::vector<SharedBuffer> shards(layout.devices.size());
  for (int shard = 0; shard < std::ssize(shards); ++shard) {
    const SharedBuffer* same = matching_shard(whole, layout, shard);
    shards[shard] = same ? runtime::moved_to(runtime::memory_of(layout.devices[shard]), *same)
                         : runtime::extract_block(layout, shard, whole.type(),
                                                  whole_buffer(whole, memory_of(whole)));
  }
  return make_sharded(whole.type(), std::make_shared<runtime::Layout>(std::move(layout)),
                      std::move(shards));
}

Array put_leaf(const Array& leaf, Device device) {
  if (is_tracer(leaf)) return leaf;
  Array whole = leaf;
  // Devices with one memory share the buffer, since arrays are immutable.
  return with_origin_of(
      make_array(leaf.type(), whole_buffer(whole, runtime::memory_of(device)), device), leaf);
}

Array put_leaf(const Array& leaf, const Sharding& sharding) {
  runtime::Layout layout = runtime::layout_of(sharding, leaf.shape());
  if (is_tracer(leaf)) return leaf;
  if (is_placeholder(leaf)) return placeholder(leaf.type(), sharding);
  if (needs_collectives(leaf, sharding)) return reshard_leaf(leaf, sharding);
  return placed_from(leaf, distribute(leaf, std::move(layout)));
}

Array reshard_leaf(const Array& leaf, const Sharding& sharding) {
  if (is_placeholder(leaf)) return put_leaf(leaf, sharding);
  Array split = bind_one(reshard_to(sharding), {leaf});
  return is_tracer(split) ? split : placed_from(leaf, std::move(split));
}

Array replicate_leaf(const Array& leaf, const std::vector<Device>& devices) {
  const ir::Type type{leaf.dtype(), ir::inserted(leaf.shape(), 0, std::ssize(devices))};
  auto layout = std::make_shared<runtime::Layout>(runtime::layout_by_rows(devices, type.shape));
  if (is_tracer(leaf)) return bind_one(ir::kBroadcast({type.shape}), {leaf});

  // Each device gets a buffer of its own, which `pmap` can then update in place.
  Array whole = leaf;
  const SharedBuffer& buffer = whole_buffer(whole, memory_of(leaf));
  std::vector<SharedBuffer> shards;
  shards.reserve(devices.size());
  for (const Device device : devices) {
    shards.push_back(runtime::copy_of({buffer}, leaf.type().bytes(), runtime::memory_of(device)));
  }
  Array copies = make_sharded(type, std::move(layout), std::move(shards));
  if (is_default(leaf)) follow_op(ir::kBroadcast({type.shape}), {&leaf, 1}, {&copies, 1});
  return copies;
}

Array unreplicate_leaf(const Array& leaf) {
  const Shape row = without_leading(leaf, 1);
  if (leaf.shape(0) == 0) fail("{} has no first row", format_as(leaf.type()));
  if (const DataNode* data = data_of(leaf); data && data->layout && data->layout->is_by_rows) {
    const Array first = make_array({leaf.dtype(), row}, data->shards.front(), data->device);
    if (!is_default(leaf)) return first;
    return made_by(first, {&leaf, 1},
                   [](std::span<const Array> wide) { return Arrays{unreplicate_leaf(wide[0])}; });
  }
  const ir::Slice first{.start = Dims::filled(leaf.ndim(), 0),
                        .step = Dims::filled(leaf.ndim(), 1),
                        .shape = ir::inserted(row, 0, 1)};
  return bind_one(ir::kReshape({row}), {bind_one(ir::kSlice(first), {leaf})});
}

Array shard_leaf(const Array& leaf, const std::vector<Device>& devices) {
  runtime::check_distinct(devices);
  const Shape row = without_leading(leaf, 1);
  const auto count = std::ssize(devices);
  if (leaf.shape(0) % count != 0) {
    fail("cannot split the {} rows of {} evenly over {} devices; pad or trim the batch",
         leaf.shape(0), format_as(leaf.type()), count);
  }
  const Shape shape = ir::join({count, leaf.shape(0) / count}, row);
  Array rows = bind_one(ir::kReshape({shape}), {leaf});
  if (is_tracer(rows)) return rows;
  return with_origin_of(distribute(rows, runtime::layout_by_rows(devices, shape)), rows);
}

Array unshard_leaf(const Array& leaf) {
  const Shape row = without_leading(leaf, 2);
  return bind_one(ir::kReshape({ir::inserted(row, 0, leaf.shape(0) * leaf.shape(1))}), {leaf});
}

void wait_for(std::span<const Array> leaves, Location location) {
  std::vector<runtime::Memory> finished;
  const auto wait_once = [&](runtime::Memory memory) {
    if (memory.is_host() || std::ranges::count(finished, memory) > 0) return;
    const CallSite site("block_until_ready", location);
    runtime::wait_for(memory);
    finished.push_back(memory);
  };
  for (const Array& leaf : leaves) {
    const DataNode* data = data_of(leaf);
    if (!data) continue;
    if (data->buffer) wait_once(data->buffer->memory());
    for (const SharedBuffer& shard : data->shards) wait_once(shard->memory());
  }
}

}  // namespace weft::detail
