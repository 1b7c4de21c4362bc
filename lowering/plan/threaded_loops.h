// Which loops become one kernel, whose threads share out the trips.
#pragma once

#include "weft/ir/op.h"
#include "weft/lowering/plan/plan.h"
#include "weft/lowering/target.h"

namespace weft::lowering {

/// Gives the loop the runner `kThreads` if its trips are independent, have a loop of their own, and
/// fit in a thread or in a block of a GPU's. The scan's counter must start at 0, and have no use
/// after the loop.
void share_out_trips(Step& loop, const ir::Op& scan, const Target& target);

/// Whether one of the plan's own steps has that runner, with a thread or with a block for each
/// trip.
bool has_threaded_loop(const Plan& plan);
bool has_loop_in_blocks(const Plan& plan);

}  // namespace weft::lowering
