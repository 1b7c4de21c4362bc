// How a kernel's loops are spread over the vector lanes and the threads of a CPU.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "weft/lowering/kernel/kernel.h"
#include "weft/lowering/schedule/short_rows.h"
#include "weft/lowering/target.h"

namespace weft::lowering {

inline constexpr LoopId kNoLoop = -1;

struct CpuStrategy {
  /// The loop of the nest whose trips become lanes, if any. A reduction that does not depend on it
  /// vectorises its own innermost loop instead.
  LoopId vector_loop = kNoLoop;
  /// The lanes of one register, and of one trip, which may take several registers.
  int register_lanes = 1, lanes = 1;
  /// About how many instructions the kernel executes.
  double work = 0;
  std::vector<ShortRows> short_rows;

  /// If set, some loads are contiguous along this loop and far apart along the vector loop. The
  /// kernel then works in square tiles of one register's lanes, which it transposes. A unit is a
  /// row of tiles.
  LoopId tile_loop = kNoLoop;
  std::vector<NodeId> transposed_loads;

  /// The work comes in units: one for each trip of the first `outer_loops` loops, and each of the
  /// `pieces` into which the next loop is cut. Only the vector loop is ever cut.
  int outer_loops = 0;
  std::int64_t pieces = 1;
  std::int64_t units = 1;
  /// What threads share out: the units, or the chunks of a kernel that accumulates.
  std::int64_t tasks = 1;
  bool is_parallel = false;
  /// If set, the tasks of a scatter are the values of this index node. Each thread goes through all
  /// the updates in order, and does those whose index is one of its own.
  std::optional<NodeId> owned_index;

  /// By node: whether it is costly, and is used both in a reduction and outside it.
  std::vector<bool> is_worth_keeping;

  /// The longest vector for `count` elements. LLVM handles any length within one register well,
  /// and beyond that only powers of two.
  int vector_length(std::int64_t count) const;
};

CpuStrategy choose_strategy(const Kernel& kernel, const Target& target);

/// The loops of the nest that come after the last ordered one.
LoopSet loops_inside_ordered(const Kernel& kernel);

/// The points at which a loop is cut so that each border of a pad or a concatenation lies between
/// two parts. They ascend from 0 to the loop's extent.
std::vector<std::int64_t> cut_points(const Kernel& kernel, LoopId loop);

}  // namespace weft::lowering
