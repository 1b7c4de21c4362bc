// Fusion: decides which values are stored, and which kernel computes what.
#pragma once

#include "weft/ir/program.h"
#include "weft/lowering/mlir/builder.h"
#include "weft/lowering/schedule.h"

namespace weft::lowering {

/// The program must have been through the passes, so that it holds no calls, pmaps or dead code.
Schedule fuse(const ir::Program& program, Platform platform);

}  // namespace weft::lowering
