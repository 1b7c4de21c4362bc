// Moves what a loop computes from its constants alone in front of the loop.
#pragma once

#include "weft/ir/program.h"

namespace weft::ir {

/// Scans must have been expanded. It leaves dead code behind.
Program hoist_invariants(const Program& program);

}  // namespace weft::ir
