// The transformations and passes that weft-opt applies.
#pragma once

#include "tools/weft_opt/request.h"
#include "weft/ir/program.h"

namespace weft::opt {

/// Applies the request's steps in their order, and verifies the program after each.
ir::Program apply_steps(ir::Program program, const Request& request);

}  // namespace weft::opt
