// How a kernel's loops are spread over the blocks, threads and vector lanes of a GPU.
//
// A team of threads takes each trip of the outer loops. Its members share the terms of that row's
// reductions, and then the trips of the inner loops. An elementwise kernel is the case of teams of
// one, and no inner loops.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "weft/lowering/gpu/kernel.h"
#include "weft/lowering/gpu/staging.h"
#include "weft/lowering/gpu/team.h"

namespace weft::lowering {

/// For a kernel that transposes. A block reads a tile along one loop into shared memory, and then
/// computes and writes it along another.
struct Tiling {
  struct Side {
    LoopId loop;
    std::int64_t length;
    /// The offset that moves along this side, and the elements in a sector of its buffer. That is
    /// given as 1 if each of the tile's rows starts a sector, or if they cannot be made to.
    Affine offset;
    int sector = 1;
  };
  Side read, written;
  /// The loads that go through shared memory.
  std::vector<NodeId> loads;
};

struct GpuStrategy {
  Grid grid = {};
  /// i32 wherever that can count everything.
  DType index_type = i64;

  /// The loops of the nest. With a tiling, the outer ones are those that are not tiled.
  std::vector<LoopId> outer, inner;
  TeamShape team;
  std::optional<Tiling> tiling;
  /// The reductions that a team folds together, each after those that it uses.
  std::vector<NodeId> team_reductions;
  /// Whether a team's loops are unrolled, so that a row's values stay in registers between passes.
  bool keeps_rows = false;
  std::vector<StagedRows> staged;

  /// A thread takes this many neighbouring trips of the last outer loop at once. If that is the
  /// only loop, the trips that are left over go to one more thread each.
  int outer_lanes = 1;
  /// Where vectors are impossible, the first outer loop may be cut into this many parts, and a
  /// thread takes one trip of each. Its loads are then in flight together, and share index
  /// arithmetic.
  int parts = 1;
  /// By loop: the lanes, where it is the last of some loops that a team shares.
  std::vector<int> inner_lanes;
  /// The vectors of the last outer loop, and the teams that stand by for them. There are more teams
  /// where that keeps the columns of a warp in one row.
  std::int64_t columns = 1, padded_columns = 1;

  int lanes_for(std::span<const LoopId> shared) const {
    return shared.empty() ? 1 : inner_lanes[shared.back()];
  }
};

GpuStrategy choose_gpu_strategy(const Kernel& kernel);

}  // namespace weft::lowering
