// Decides from its arguments whether a program runs on a mesh, and partitions it. Internal.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "weft/ir/partition/partition.h"
#include "weft/runtime/sharding.h"

namespace weft::detail {

struct Placement {
  Mesh mesh;
  /// An input that does not lie on the mesh is whole.
  std::vector<ir::Splits> inputs;
};

/// The one that its `reshard`s and `shard_map`s name.
std::optional<Mesh> own_mesh(const ir::Program& program);

/// On the program's own mesh, or else on that of the first input that is split. With neither there
/// is nothing to share out. The inputs that lie on no mesh are null.
std::optional<Placement> placement_for(const std::optional<Mesh>& own,
                                       std::span<const Sharding* const> inputs);

struct MeshProgram {
  ir::Partitioned named;
  /// The same, with collectives that name ranks.
  ir::Program device_program;
  std::vector<Sharding> results;
};
MeshProgram partitioned_for(const ir::Program& program, const Placement& placement);

}  // namespace weft::detail
