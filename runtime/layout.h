// A sharding worked out for one shape: which block of the array each device holds. Internal.
#pragma once

#include <span>
#include <vector>

#include "weft/ir/type.h"
#include "weft/runtime/buffer.h"
#include "weft/runtime/sharding.h"

namespace weft::runtime {

struct Layout {
  std::vector<Device> devices;
  /// The index in the whole array at which each device's block starts.
  std::vector<Dims> origins;
  Shape block;
  /// Whether device i holds row i and nothing else, which is how `pmap` wants its arguments.
  bool is_by_rows = false;
};

/// Throws `Error` if the sharding does not divide the shape.
Layout layout_of(const Sharding& sharding, const Shape& shape);
Layout layout_by_rows(std::vector<Device> devices, const Shape& shape);

/// Throws `Error` if the list is empty or repeats a device.
void check_distinct(std::span<const Device> devices);

/// One device's block of the whole array, in that device's memory.
SharedBuffer extract_block(const Layout& layout, int shard, const ir::Type& type,
                           const SharedBuffer& whole);
/// The whole array, put together from all its blocks.
SharedBuffer join_blocks(const Layout& layout, const ir::Type& type,
                         std::span<const SharedBuffer> blocks, Memory memory);

}  // namespace weft::runtime
