// Which constants a pattern may rely on. Internal.
//
// The middle of `linspace(-1, 1, 11)` is 0, or not quite if a multiplication is fused. A pattern
// that `where(grid > 0, ...)` decides would then be wrong for the code that runs. So rounded
// constants are computed once, and both the analysis and the code read that array.
#pragma once

#include "weft/core/trace/trace.h"
#include "weft/ir/program.h"

namespace weft::sparse {

/// Whether the evaluator can run the equation, and gives the bits that compiled code would.
bool is_exact(const ir::Equation& equation, const ir::Program& program);

/// The same function, which captures the rounded constants outside its loops and branches.
detail::Traced with_constants_computed(const detail::Traced& function);

}  // namespace weft::sparse
