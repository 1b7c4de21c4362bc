// A sharding worked out for one shape: which block of the array each device holds. Internal.
#pragma once

#include <span>
#include <vector>

#include "weft/ir/type.h"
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

/// Copies one device's block out of the whole array, or into it.
void extract_block(const Layout& layout, int shard, const ir::View& whole, void* block);
void insert_block(const Layout& layout, int shard, const ir::View& whole, const void* block);

}  // namespace weft::runtime
