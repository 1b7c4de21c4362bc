// A CPU's library adds all the terms of a convolution's element one after the other, so a long f32
// sum would drift. The runtime sees to the gradient of the kernel, and this to the other two ops.
#pragma once

#include "weft/ir/passes/rewriter.h"

namespace weft::lowering {

/// Adds an op of the window family, as a sum of several with parts of the kernel if it is long.
ir::Var convolve_in_parts(ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs);

}  // namespace weft::lowering
