// Turns a kernel that fusion has built into steps of a plan.
#pragma once

#include "weft/lowering/plan/plan.h"
#include "weft/lowering/target.h"

namespace weft::lowering {

/// Finishes the kernel and appends it. If it accumulates in several chunks, kernels that combine
/// the chunks follow it. On a GPU each block is a chunk.
void append_kernel(Plan& plan, Kernel kernel, const Target& target);

}  // namespace weft::lowering
