// Decides where each buffer of a plan lies, so that a run allocates once.
#pragma once

#include "weft/lowering/plan/plan.h"
#include "weft/lowering/target.h"

namespace weft::lowering {

/// Fills in `memory`, in the bodies too. It also chooses who runs each loop and branch, because
/// only compiled code has a stack.
void plan_memory(Plan& plan, const Target& target);

}  // namespace weft::lowering
