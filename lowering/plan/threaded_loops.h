// Which loops become one kernel, whose threads share out the trips.
#pragma once

#include "weft/ir/op.h"
#include "weft/lowering/passes/loops_by_rows.h"
#include "weft/lowering/plan/plan.h"
#include "weft/lowering/target.h"

namespace weft::lowering {

/// Gives the loop the runner `kThreads` if its trips are independent, have a loop of their own, and
/// fit in a thread or in a block of a GPU's. The scan's counter must start at 0, and have no use
/// after the loop.
void share_out_trips(Step& loop, const ir::Op& scan, const Target& target);

/// What takes the trips of the first of the plan's own steps that has that runner.
RowRunner runner_of_rows(const Plan& plan);

}  // namespace weft::lowering
