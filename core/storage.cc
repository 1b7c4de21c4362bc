#include "weft/core/storage.h"

#include <cstring>
#include <utility>

namespace weft::detail {
namespace {

Array gather_shards(const DataNode& data) {
  SharedBuffer whole = runtime::Buffer::allocate(data.type.bytes());
  for (int shard = 0; shard < std::ssize(data.shards); ++shard) {
    runtime::insert_block(*data.layout, shard, {data.type, whole->data()},
                          data.shards[shard]->data());
  }
  return make_array(data.type, std::move(whole), data.device);
}

}  // namespace

Array make_array(ir::Type type, SharedBuffer buffer, Device device) {
  return Access::wrap(std::make_shared<const DataNode>(
      DataNode{{Node::Kind::kData, std::move(type)}, device, std::move(buffer), {}, {}}));
}

Array make_sharded(ir::Type type, std::shared_ptr<const runtime::Layout> layout,
                   std::vector<SharedBuffer> shards) {
  const Device first = layout->devices.front();
  return Access::wrap(std::make_shared<const DataNode>(DataNode{
      {Node::Kind::kData, std::move(type)}, first, {}, std::move(layout), std::move(shards)}));
}

void* make_contiguous(Array& array) {
  if (const DataNode* data = data_of(array)) {
    if (data->layout) array = gather_shards(*data);
    return data_of(array)->buffer->data();
  }
  const ir::Scalar* number = literal_value(array);
  if (!number) throw_unusable(array);
  return const_cast<std::uint64_t*>(&number->bits);
}

Device home_device(std::span<const Array> operands) {
  for (const Array& operand : operands) {
    const DataNode* data = data_of(operand);
    if (data && data->device != Device()) return data->device;
  }
  return {};
}

const ir::Scalar* literal_value(const Array& array) {
  const Node* node = Access::node(array).get();
  if (!node || node->kind != Node::Kind::kNumber) return nullptr;
  return &static_cast<const NumberNode*>(node)->value;
}

Array copy_from_host(const ir::Type& type, const void* data) {
  SharedBuffer buffer = runtime::Buffer::allocate(type.bytes());
  if (type.bytes() > 0) std::memcpy(buffer->data(), data, type.bytes());
  return make_array(type, std::move(buffer), {});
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
