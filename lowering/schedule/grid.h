// What a schedule means for a GPU: how many blocks of how many threads run, and what each takes.
#pragma once

#include <cstdint>
#include <vector>

#include "weft/lowering/schedule/schedule.h"

namespace weft::lowering {

struct Grid {
  std::int64_t blocks;
  int threads;
};

/// The dtype in which threads count this many elements. Idle threads count up to twice as far.
inline DType index_type_for(std::int64_t elements) { return elements < (1 << 30) ? i32 : i64; }

struct GridLayout {
  GridLayout(const Kernel& kernel, const Schedule& schedule);

  Grid grid = {};
  /// i32 wherever that can count everything.
  DType index_type;

  /// A team takes each trip of the outer loops, and its members share the inner ones. With tiles, a
  /// block is a team, and the inner loops are the two sides: first the one that is read along.
  std::vector<LoopId> outer, inner;
  bool has_tiles;

  /// A thread takes this many neighbouring trips of the last outer loop at once. If that is the
  /// only loop, the trips that are left over go to one more thread each.
  int outer_lanes = 1;
  /// A thread takes this many trips of the first outer loop. They lie far apart, so that
  /// neighbouring threads still take neighbouring elements.
  int copies = 1;
  /// The vectors of the last outer loop, and the teams that stand by for them. There are more teams
  /// where that keeps the columns of a warp in one row.
  std::int64_t columns = 1, padded_columns = 1;
};

}  // namespace weft::lowering
