// A scan's gradient saves values such as cos(x) at each step. With a scalar x that is scalar code,
// and each step waits for it. Saving x instead lets one vector kernel compute them all afterwards.
#pragma once

#include "weft/ir/program.h"

namespace weft::ir {

/// The most elements that the small value may have.
inline constexpr int kMaxDeferredRow = 8;

/// Where a scan's y is a costly function of one small value, stacks that value and applies the
/// function after the loop. It leaves dead code behind.
Program defer_scan_outputs(const Program& program);

}  // namespace weft::ir
