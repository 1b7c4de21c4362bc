// A kernel as a CPU function: explicit vector code, in tasks that threads can share out.
#pragma once

#include <vector>

#include "weft/lowering/kernel/kernel.h"
#include "weft/lowering/mlir/builder.h"
#include "weft/lowering/schedule/cpu.h"

namespace weft::lowering {

/// Emits the tasks from `begin` up to `end` at the builder's current point. There is a pointer for
/// each of the kernel's slots.
void emit_cpu_kernel(Builder& builder, const Kernel& kernel, const CpuStrategy& strategy,
                     std::vector<Pointer> buffers, Value begin, Value end);

}  // namespace weft::lowering
