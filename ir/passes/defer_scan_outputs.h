// Moves costly functions out of loops that only save their results.
#pragma once

#include "weft/ir/program.h"

namespace weft::ir {

/// The most elements that the small value may have.
inline constexpr int kMaxDeferredRow = 8;

/// Where a scan's y is a costly function of one small value, stacks that value and applies the
/// function after the loop. It leaves dead code behind.
Program defer_scan_outputs(const Program& program);

}  // namespace weft::ir
