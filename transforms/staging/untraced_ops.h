// Even with WEFT_DISABLE_JIT some code is traced, such as that in `checkpoint`. A rank that is
// stepped through must meet the others at each collective in there. Internal.
#pragma once

#include <span>

#include "weft/core/bind.h"

namespace weft::detail {

/// Runs a call, a branch, a loop or a `pmap` on real values, by binding each op inside it.
Arrays run_untraced(const ir::Op& op, std::span<const Array> operands);

}  // namespace weft::detail
