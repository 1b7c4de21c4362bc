// Moves what a loop computes from its constants alone in front of the loop.
#pragma once

#include "weft/ir/program.h"

namespace weft::lowering {

/// Scans must have been expanded. It leaves dead code behind.
ir::Program hoist_invariants(const ir::Program& program);

}  // namespace weft::lowering
