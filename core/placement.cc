#include "weft/core/placement.h"

#include "weft/core/interpreter.h"
#include "weft/core/storage.h"
#include "weft/ir/dims.h"
#include "weft/ir/fail.h"
#include "weft/ir/primitives.h"

namespace weft::detail {
namespace {

Array distribute(Array whole, runtime::Layout layout) {
  void* elements = make_contiguous(whole);
  const ir::Type block{whole.dtype(), layout.block};
  std::vector<SharedBuffer> shards;
  for (int shard = 0; shard < std::ssize(layout.devices); ++shard) {
    shards.push_back(runtime::Buffer::allocate(block.bytes()));
    runtime::extract_block(layout, shard, {whole.type(), elements}, shards.back()->data());
  }
  return make_sharded(whole.type(), std::make_shared<runtime::Layout>(std::move(layout)),
                      std::move(shards));
}

Shape without_leading(const Array& array, int count) {
  if (array.ndim() < count) {
    fail("{} needs at least {} {}", format_as(array.type()), count, count == 1 ? "axis" : "axes");
  }
  return ir::subrange(array.shape(), count, array.ndim());
}

}  // namespace

Array put_leaf(const Array& leaf, Device device) {
  if (is_tracer(leaf)) return leaf;
  Array whole = leaf;
  const void* elements = make_contiguous(whole);
  if (!data_of(whole)) whole = copy_from_host(whole.type(), elements);
  // CPU devices share one memory, and arrays are immutable.
  return make_array(whole.type(), data_of(whole)->buffer, device);
}

Array put_leaf(const Array& leaf, const Sharding& sharding) {
  runtime::Layout layout = runtime::layout_of(sharding, leaf.shape());
  return is_tracer(leaf) ? leaf : distribute(leaf, std::move(layout));
}

Array replicate_leaf(const Array& leaf, const std::vector<Device>& devices) {
  const ir::Type type{leaf.dtype(), ir::inserted(leaf.shape(), 0, std::ssize(devices))};
  auto layout = std::make_shared<runtime::Layout>(runtime::layout_by_rows(devices, type.shape));
  if (is_tracer(leaf)) return bind_one(ir::kBroadcast({type.shape}), {leaf});

  // Each device gets a buffer of its own, which `pmap` can then update in place.
  const std::shared_ptr<const void> elements = host_data(leaf);
  std::vector<SharedBuffer> shards(devices.size());
  for (SharedBuffer& shard : shards) {
    shard = data_of(copy_from_host(leaf.type(), elements.get()))->buffer;
  }
  return make_sharded(type, std::move(layout), std::move(shards));
}

Array unreplicate_leaf(const Array& leaf) {
  const Shape row = without_leading(leaf, 1);
  if (leaf.shape(0) == 0) fail("{} has no first row", format_as(leaf.type()));
  if (const DataNode* data = data_of(leaf); data && data->layout && data->layout->is_by_rows) {
    return make_array({leaf.dtype(), row}, data->shards.front(), data->device);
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
  return distribute(std::move(rows), runtime::layout_by_rows(devices, shape));
}

Array unshard_leaf(const Array& leaf) {
  const Shape row = without_leading(leaf, 2);
  return bind_one(ir::kReshape({ir::inserted(row, 0, leaf.shape(0) * leaf.shape(1))}), {leaf});
}

void wait_for(const Array& /*leaf*/) {}

}  // namespace weft::detail
