// Sorting kernels know only two dtypes and one direction. So elements become unsigned keys
// that compare as they should sort. That is elementwise, and fuses with what computes them.
#pragma once

#include "weft/ir/program.h"
#include "weft/lowering/target.h"

namespace weft::lowering {

/// Leaves only ascending sorts of u32 or u64 keys, in rows of two or more. On a GPU, a small one
/// in a loop becomes a loop of ordinary kernels, so that one block of threads can run it all.
ir::Program prepare_sorts(const ir::Program& program, const Target& target);

}  // namespace weft::lowering
