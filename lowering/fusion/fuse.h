// Fusion: decides which values are stored, and which kernel computes what.
#pragma once

#include "weft/ir/program.h"
#include "weft/lowering/plan/plan.h"
#include "weft/lowering/target.h"

namespace weft::lowering {

/// Its kernels have no schedules yet, and do not list what they read and write. The program must
/// have been through the passes, so that it holds no calls, pmaps or dead code.
Plan fuse(const ir::Program& program, const Target& target);

}  // namespace weft::lowering
