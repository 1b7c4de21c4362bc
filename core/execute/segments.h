// Cuts a program into parts that each run in one launch. Internal.
#pragma once

#include <optional>
#include <vector>

#include "weft/ir/program.h"

namespace weft::detail {

/// Whether it holds a `pmap` other than those of `shard_map`, or several meshes.
bool needs_segments(const ir::Program& program);

struct Segment {
  std::vector<ir::Var> inputs, outputs;
  /// Either some equations that need no segments,
  std::optional<ir::Program> plain = {};
  /// or one `pmap`, or a loop or a branch that the host runs.
  const ir::Equation* equation = nullptr;
};
std::vector<Segment> segments_of(const ir::Program& program);

}  // namespace weft::detail
