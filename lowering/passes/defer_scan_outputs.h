// Moves costly functions out of loops that only save their results.
#pragma once

#include "weft/ir/program.h"

namespace weft::lowering {

/// Where a scan's y is a costly function of one small value, stacks that value and applies the
/// function after the loop. It leaves dead code behind.
ir::Program defer_scan_outputs(const ir::Program& program);

}  // namespace weft::lowering
