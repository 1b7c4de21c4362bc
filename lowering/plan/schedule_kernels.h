// Completes the launches that fusion has made.
#pragma once

#include "weft/lowering/plan/plan.h"
#include "weft/lowering/target.h"

namespace weft::lowering {

/// Gives each kernel a schedule, and the buffers that this calls for, and lists what it reads and
/// writes. One that accumulates in several chunks is followed by kernels that combine the chunks.
void schedule_kernels(Plan& plan, const Target& target, const Scheduler& scheduler);

/// Changes the schedules of all kernels in the bodies, so that each runs in the thread that meets
/// it.
void confine_to_one_thread(Control& control, const Target& target);

}  // namespace weft::lowering
