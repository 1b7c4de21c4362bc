// The gradient of x w^T is a product and then a transposition, which costs a slow pass over an
// array as large as w. A `dot` can give its result in any order of the axes:
//
//   transpose(dot("ik,kj->ij", a, b))   becomes   dot("ik,kj->ji", a, b)
#pragma once

#include "weft/ir/program.h"

namespace weft::lowering {

/// For each large matmul whose only use is a transposition. It leaves dead code behind.
ir::Program absorb_transposes(const ir::Program& program);

}  // namespace weft::lowering
