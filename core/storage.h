// The arrays that hold values, as opposed to tracers. Internal.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "weft/core/array.h"
#include "weft/runtime/buffer.h"
#include "weft/runtime/layout.h"

namespace weft::detail {

using runtime::SharedBuffer;

struct NumberNode : Node {
  ir::Scalar value;
};

/// Either whole in `buffer` on `device`, or cut into `shards` as `layout` says. A whole array
/// that the host made or lends may stay in the host's memory until its GPU needs it. One that is
/// deferred (core/execute/deferred.h) has neither yet.
struct DataNode : Node {
  Device device;
  SharedBuffer buffer;
  std::shared_ptr<const runtime::Layout> layout;
  std::vector<SharedBuffer> shards;
  /// Whether its layout has a sharding, or will have once it is computed.
  bool is_on_mesh = false;
  /// The copy of such an array that a GPU last needed.
  mutable SharedBuffer uploaded = {};
};

Array make_array(ir::Type type, SharedBuffer buffer, Device device);
/// For elements that the host has written. Many go to the device's memory at once. Few wait, so
/// that small eager operations on them need neither a kernel nor a copy.
Array make_array_from_host(ir::Type type, SharedBuffer buffer, Device device);
/// A dense copy of elements in the host's memory, whose `strides` count elements.
SharedBuffer dense_copy(const ir::Type& type, const void* first, const Dims& strides);
Array make_sharded(ir::Type type, std::shared_ptr<const runtime::Layout> layout,
                   std::vector<SharedBuffer> shards);
/// The array's own shard that is this block of the layout too, or null.
const SharedBuffer* matching_shard(const Array& array, const runtime::Layout& layout, int shard);
/// Whether the array is split over the sharding's mesh in another way, so that the devices should
/// trade rows, and not gather it.
bool needs_collectives(const Array& array, const Sharding& sharding);
/// A copy of an array in shards.
Array distribute(Array whole, runtime::Layout layout);
/// `split`, which has the elements of `source`, as default or as chosen as that is.
Array placed_from(const Array& source, Array split);
/// One block, without what sticks out of the array.
Array shard_of(const DataNode& data, int shard);

/// The array's node, which may be deferred, or null for a number or a tracer.
inline const DataNode* data_node_of(const Array& array) {
  const Node* node = Access::node(array).get();
  return node && node->kind == Node::Kind::kData ? static_cast<const DataNode*>(node) : nullptr;
}

inline bool is_deferred(const Array& array) {
  const DataNode* data = data_node_of(array);
  return data && !data->buffer && !data->layout;
}

void compute_deferred(const Array& array);

/// The array's data, which is computed now if it was deferred, or null for a number or a tracer.
inline const DataNode* data_of(const Array& array) {
  if (is_deferred(array)) [[unlikely]]
    compute_deferred(array);
  return data_node_of(array);
}

/// Null unless the array lies on a mesh.
inline const Sharding* sharding_of(const Array& array) {
  const DataNode* data = data_of(array);
  return data && data->is_on_mesh ? &*data->layout->sharding : nullptr;
}

/// Whether it has a sharding. This computes nothing.
inline bool is_on_mesh(const Array& array) {
  const DataNode* data = data_node_of(array);
  return data && data->is_on_mesh;
}
/// The same for what a tracer stands for, as far as that is known.
bool is_known_to_be_on_mesh(const Array& array);

/// The address of the elements in `memory`. An array that is sharded or lies elsewhere is first
/// replaced by a whole copy. Throws for a tracer, which can only get here by having leaked.
void* make_contiguous(Array& array, runtime::Memory memory = runtime::kHost);
/// The same, and gives the buffer, for which a bare number is copied.
const SharedBuffer& whole_buffer(Array& array, runtime::Memory memory);

/// A buffer that already has all the elements in order, or null.
const SharedBuffer* buffer_with_all(const DataNode& data);

/// The memory that holds the elements, or the first shard of them.
runtime::Memory memory_of(const Array& array);

inline bool is_only_handle(const Array& array) { return Access::node(array).use_count() == 1; }

/// Whether `buffer`, which belongs to `array`, can be written without anyone noticing.
inline bool is_exclusive(const Array& array, const SharedBuffer& buffer) {
  return is_only_handle(array) && buffer.use_count() == 1 && !buffer->is_borrowed();
}

/// Computation follows its data: the first device other than the default that holds an operand.
Device home_device(std::span<const Array> operands);

/// Follows tracers to the value that they stand for. Throws if it is not known yet.
Array known_array(const Array& array);

/// Throws the error for an absent array or a leaked tracer.
[[noreturn]] void throw_unusable(const Array& array);

}  // namespace weft::detail
