#include "weft/core/storage.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

#include "weft/core/execute/eager.h"
#include "weft/ir/eval/walk.h"
#include "weft/runtime/transfer.h"

namespace weft::detail {
namespace {

constexpr std::int64_t kMaxElementsLeftOnHost = kMaxEvaluatedWork;

/// A small array that the host made is sent once, and not for each call that takes it.
SharedBuffer elements_in(runtime::Memory memory, const DataNode& data) {
  if (data.layout) return runtime::join_blocks(*data.layout, data.type, data.shards, memory);
  if (!data.buffer->memory().is_host() || data.buffer->is_borrowed() ||
      data.type.size() > kMaxElementsLeftOnHost) {
    return runtime::moved_to(memory, data.buffer);
  }
  static auto& mutex = *new std::mutex;
  std::unique_lock lock(mutex);
  if (data.uploaded && data.uploaded->memory() == memory) return data.uploaded;
  lock.unlock();
  SharedBuffer copy = runtime::moved_to(memory, data.buffer);
  lock.lock();
  data.uploaded = copy;
  return copy;
}

Array whole_copy(const Array& array, runtime::Memory memory) {
  if (const DataNode* data = data_of(array)) {
    return make_array(data->type, elements_in(memory, *data), data->device);
  }
  const ir::Scalar* number = literal_value(array);
  if (!number) throw_unusable(array);
  const std::int64_t bytes = array.type().bytes();
  const SharedBuffer bits = runtime::Buffer::borrow(number->data(), bytes);
  return make_array(array.type(), runtime::copy_of({bits}, bytes, memory), {});
}

}  // namespace

Array make_array(ir::Type type, SharedBuffer buffer, Device device) {
  return Access::wrap(std::make_shared<const DataNode>(
      DataNode{{Node::Kind::kData, std::move(type)}, device, std::move(buffer), {}, {}}));
}

Array make_array_from_host(ir::Type type, SharedBuffer buffer, Device device) {
  if (type.size() > kMaxElementsLeftOnHost) {
    buffer = runtime::moved_to(runtime::memory_of(device), buffer);
  }
  return make_array(std::move(type), std::move(buffer), device);
}

SharedBuffer dense_copy(const ir::Type& type, const void* first, const Dims& strides) {
  SharedBuffer copy = runtime::Buffer::allocate(type.bytes());
  ir::copy_strided(type.dtype, type.shape, {const_cast<void*>(first), strides},
                   ir::dense({type, copy->data()}));
  return copy;
}

Array make_sharded(ir::Type type, std::shared_ptr<const runtime::Layout> layout,
                   std::vector<SharedBuffer> shards) {
  const Device first = layout->devices.front();
  const bool is_on_mesh = layout->sharding.has_value();
  return Access::wrap(
      std::make_shared<const DataNode>(DataNode{{Node::Kind::kData, std::move(type)},
                                                first,
                                                {},
                                                std::move(layout),
                                                std::move(shards),
                                                is_on_mesh}));
}

const SharedBuffer* matching_shard(const Array& array, const runtime::Layout& layout, int shard) {
  const DataNode* data = data_of(array);
  if (!data || !data->layout) return nullptr;
  const runtime::Layout& own = *data->layout;
  if (own.is_repeated && layout.is_repeated) {
    const runtime::Memory memory = runtime::memory_of(layout.devices[shard]);
    const bool is_in_place =
        shard < std::ssize(data->shards) && data->shards[shard]->memory() == memory;
    const auto near = is_in_place
                          ? data->shards.begin() + shard
                          : std::ranges::find(data->shards, memory, &runtime::Buffer::memory);
    return near == data->shards.end() ? &data->shards.front() : &*near;
  }
  const bool matches = own.block == layout.block && shard < std::ssize(own.origins) &&
                       own.origins[shard] == layout.origins[shard];
  return matches ? &data->shards[shard] : nullptr;
}

bool needs_collectives(const Array& array, const Sharding& sharding) {
  const Sharding* own = sharding_of(array);
  return own && own->mesh() == sharding.mesh() && *own != sharding &&
         !runtime::split_names(*own).empty();
}

Array shard_of(const DataNode& data, int shard) {
  const runtime::Layout& layout = *data.layout;
  const ir::Type block{data.type.dtype, layout.block};
  ir::Type inside{data.type.dtype, runtime::extents_of(layout, shard, data.type.shape)};
  if (inside == block) return make_array(block, data.shards[shard], layout.devices[shard]);
  const runtime::Layout corner{
      {layout.devices[shard]}, {Dims::filled(block.rank(), 0)}, inside.shape};
  SharedBuffer elements = runtime::extract_block(corner, 0, block, data.shards[shard]);
  return make_array(std::move(inside), std::move(elements), layout.devices[shard]);
}

bool is_known_to_be_on_mesh(const Array& array) {
  if (!is_tracer(array)) return is_on_mesh(array);
  const Array* known = interpreter_of(array).known_value(array);
  return known && is_known_to_be_on_mesh(*known);
}

void* make_contiguous(Array& array, runtime::Memory memory) {
  if (const ir::Scalar* number = literal_value(array); number && memory.is_host()) {
    return const_cast<void*>(number->data());
  }
  return whole_buffer(array, memory)->data();
}

const SharedBuffer& whole_buffer(Array& array, runtime::Memory memory) {
  const DataNode* data = data_of(array);
  if (data && !data->layout && data->buffer->memory() == memory) return data->buffer;
  array = whole_copy(array, memory);
  return data_of(array)->buffer;
}

const SharedBuffer* buffer_with_all(const DataNode& data) {
  if (!data.layout) return &data.buffer;
  const Shape& shape = data.type.shape;
  const bool is_whole =
      data.layout->block == shape && runtime::extents_of(*data.layout, 0, shape) == shape;
  return is_whole ? &data.shards.front() : nullptr;
}

runtime::Memory memory_of(const Array& array) {
  const DataNode* data = data_of(array);
  if (!data) return runtime::kHost;
  return (data->layout ? data->shards.front() : data->buffer)->memory();
}

Device home_device(std::span<const Array> operands) {
  const Device first;
  for (const Array& operand : operands) {
    const DataNode* data = data_node_of(operand);
    if (data && data->device != first) return data->device;
  }
  return first;
}

const ir::Scalar* literal_value(const Array& array) {
  const Node* node = Access::node(array).get();
  if (!node || node->kind != Node::Kind::kNumber) return nullptr;
  return &static_cast<const NumberNode*>(node)->value;
}

Array copy_from_host(const ir::Type& type, const void* data) {
  SharedBuffer buffer = runtime::Buffer::allocate(type.bytes());
  if (type.bytes() > 0) std::memcpy(buffer->data(), data, type.bytes());
  return make_array_from_host(type, std::move(buffer), {});
}

Array borrow_from_host(const ir::Type& type, const void* data) {
  return make_array(type, runtime::Buffer::borrow(data, type.bytes()), {});
}

std::shared_ptr<const void> host_data(const Array& array) {
  Array known = known_array(array);
  const void* elements = make_contiguous(known);
  return {Access::node(known), elements};
}

}  // namespace weft::detail
