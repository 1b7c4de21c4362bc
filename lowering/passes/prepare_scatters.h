// On a GPU all windows of a scatter are written at once. That is right as it is if no two of them
// touch one element, or if the update is an atomic operation. The other scatters are rewritten.
#pragma once

#include "weft/ir/program.h"

namespace weft::lowering {

/// Leaves only scatters whose windows cannot collide, or that have an atomic operation.
ir::Program prepare_scatters(const ir::Program& program);

}  // namespace weft::lowering
