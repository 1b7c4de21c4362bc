// An unrolled kernel as CPU code.
#pragma once

#include <vector>

#include "weft/lowering/mlir/builder.h"
#include "weft/lowering/unrolled/kernel.h"

namespace weft::lowering {

/// Emits the tasks from `begin` up to `end` at the builder's current point.
void emit_unrolled_kernel(Builder& builder, const unrolled::Kernel& kernel,
                          std::vector<Pointer> buffers, Value begin, Value end);

}  // namespace weft::lowering
