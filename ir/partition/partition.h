// Turns a program for one device into the one that each device of a mesh runs. Its result is that
// of the unsplit program, up to the order of sums. Internal.
//
// It takes one axis of the mesh at a time. The second sees the program of one row of devices, with
// its collectives, and splits that, so nothing here knows about tiles or their corners. Each axis
// takes three steps:
//
//   1. Forwards, choose how each value is split (splits.h).
//   2. Backwards, ask each value for the rows that its users need (plan.h). A view passes the
//      question on with a new offset, so a padded array never exists.
//   3. Forwards, write the code. A stored value answers with collectives (value.h).
#pragma once

#include <string>
#include <vector>

#include "weft/ir/analysis/list_collectives.h"
#include "weft/ir/mesh.h"
#include "weft/ir/program.h"

namespace weft::ir {

/// The axis of the mesh that splits each leading axis of an array, or "".
using Splits = std::vector<std::string>;

struct Partitioned {
  /// It takes and gives blocks, which are rounded up, and its collectives name the mesh's axes.
  Program body;
  std::vector<Splits> outputs;
  Reasons reasons;
};

/// The program holds no calls, no `pmap` but those of `shard_map`, and no other mesh.
Partitioned partitioned(const Program& program, const std::vector<MeshAxis>& mesh,
                        const std::vector<Splits>& inputs);

}  // namespace weft::ir
