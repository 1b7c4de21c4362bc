// Turns a kernel that fusion has built into steps of a schedule.
#pragma once

#include "weft/lowering/schedule.h"

namespace weft::lowering {

/// Finishes the kernel and appends it. If it accumulates in several chunks, kernels that combine
/// the chunks follow it.
void append_kernel(Schedule& schedule, Kernel kernel);

}  // namespace weft::lowering
