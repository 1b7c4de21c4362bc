// A GPU's schedule for a kernel that has only one block of threads, because it is a step of a loop
// that runs in that block. Large teams and shared stages would serve a whole GPU, and only add
// turns here.
#pragma once

#include "weft/lowering/schedule/grid.h"

namespace weft::lowering {

/// The schedule with no stages or tiles, and with smaller teams where it has many rows.
Schedule fitted_to_block(const Kernel& kernel, Schedule schedule, int threads);

/// The same threads, divided into blocks of this size.
GridLayout layout_in_blocks_of(int threads, const Kernel& kernel, const Schedule& schedule);

}  // namespace weft::lowering
