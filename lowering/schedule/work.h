// An estimate of the instructions that a CPU executes for a kernel, given the loop to vectorise.
#pragma once

#include <cstdint>
#include <vector>

#include "weft/lowering/kernel/kernel.h"
#include "weft/lowering/schedule/stage.h"

namespace weft::lowering {

struct Work {
  double instructions = 0;
  bool has_gathers = false;
  /// The estimate takes these to be staged.
  std::vector<Rows> short_rows;
};

/// `vector_loop` may be `kNoLoop`.
Work estimate_work(const Kernel& kernel, LoopId vector_loop, int lanes);

/// About how many instructions it takes to load, transpose and store the rows of one register.
std::int64_t cost_of_staging(const Rows& rows, int lanes);

}  // namespace weft::lowering
