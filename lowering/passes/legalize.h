// Some equations are valid, but kernels and libraries would do them badly or not at all: sums in
// half precision stall, very long sums, products and convolutions in f32 drift, and a kernel that
// joins very many arrays would test for each of them at every element.
#pragma once

#include "weft/ir/program.h"
#include "weft/lowering/target.h"

namespace weft::lowering {

/// Rewrites those equations. It also drops barriers, so it must follow `simplify`.
ir::Program legalize(const ir::Program& program, const Target& target);

}  // namespace weft::lowering
