// Turns a kernel that fusion has built into steps of a schedule.
#pragma once

#include "weft/lowering/schedule.h"

namespace weft::lowering {

/// Finishes the kernel and appends it. If it accumulates in several chunks, kernels that combine
/// the chunks follow it. On a GPU each block is a chunk.
void append_kernel(Schedule& schedule, Kernel kernel, detail::Platform platform);

}  // namespace weft::lowering
