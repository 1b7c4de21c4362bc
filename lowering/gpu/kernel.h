// A kernel as a `gpu.func`.
#pragma once

#include "weft/lowering/gpu/parameters.h"
#include "weft/lowering/mlir/builder.h"
#include "weft/lowering/plan/plan.h"
#include "weft/lowering/schedule/grid.h"

namespace weft::lowering {

/// Defines a function that takes a pointer for each of the kernel's slots, and tells how to launch
/// it.
Grid emit_gpu_kernel(Builder& builder, const Launch& launch, const KernelHead& head);

}  // namespace weft::lowering
