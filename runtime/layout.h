// A sharding worked out for one shape: which block of the array each device holds. Internal.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weft/ir/mesh.h"
#include "weft/ir/type.h"
#include "weft/runtime/buffer.h"
#include "weft/runtime/sharding.h"

namespace weft::runtime {

/// It lists the devices of this process alone.
struct Layout {
  std::vector<Device> devices;
  /// The index in the whole array at which each device's block starts.
  std::vector<Dims> origins;
  /// Every block has this shape in memory. What sticks out of the array may hold anything.
  Shape block;
  /// Whether device i holds row i and nothing else, which is how `pmap` wants its arguments.
  bool is_by_rows = false;
  /// Whether each block is the whole array.
  bool is_repeated = false;
  /// Whether the blocks of this process make up the whole array.
  bool is_all_here = true;
  /// The rows of a `pmap` have none, as they lie on no mesh.
  std::optional<Sharding> sharding = {};
};

/// Throws `Error` if the shape has too few axes, or this process none of the devices.
Layout layout_of(const Sharding& sharding, const Shape& shape);
Layout layout_by_rows(std::vector<Device> devices, const Shape& shape);

/// The part of a block that lies inside an array of this shape.
Shape extents_of(const Layout& layout, int shard, const Shape& shape);

/// Whether the blocks make up all of an array of this shape.
bool covers(const Layout& layout, const Shape& shape);
/// The first of the shards that start at each place.
std::vector<int> distinct_shards(const Layout& layout);
/// For each device of the mesh, in all processes: which block it has, counted along each axis.
std::vector<Dims> places_by_rank(const Sharding& sharding, int array_rank);

/// Some bytes that follow each other both in a block and in the whole array.
struct Run {
  std::int64_t in_whole, in_block, bytes;
};
void for_each_run(const Layout& layout, int shard, const ir::Type& whole,
                  const std::function<void(const Run&)>& visit);

/// The names of `sharding.splits()`, up to the last that is not `none`.
std::vector<std::string> split_names(const Sharding& sharding);
Sharding sharding_of(const Mesh& mesh, const std::vector<std::string>& split_names);

/// What a program's IR calls the mesh, and the inverse.
ir::MeshText text_of(const Mesh& mesh);
Mesh mesh_named(const ir::MeshText& text);
bool spans_processes(const Mesh& mesh);

/// Throws `Error` if the list is empty or repeats a device.
void check_distinct(std::span<const Device> devices);

/// One device's block of the whole array, in that device's memory.
SharedBuffer extract_block(const Layout& layout, int shard, const ir::Type& type,
                           const SharedBuffer& whole);
/// The whole array, put together from the blocks. Throws `Error` if other processes have some.
SharedBuffer join_blocks(const Layout& layout, const ir::Type& type,
                         std::span<const SharedBuffer> blocks, Memory memory);

}  // namespace weft::runtime
