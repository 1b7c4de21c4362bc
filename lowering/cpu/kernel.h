// A kernel as CPU code: explicit vector instructions, in tasks that threads can share out.
#pragma once

#include <vector>

#include "weft/lowering/mlir/builder.h"
#include "weft/lowering/plan/plan.h"

namespace weft::lowering {

/// Emits the schedule's tasks from `begin` up to `end` at the builder's current point. There is a
/// pointer for each of the kernel's slots.
void emit_cpu_kernel(Builder& builder, const Launch& launch, std::vector<Pointer> buffers,
                     Value begin, Value end);

}  // namespace weft::lowering
