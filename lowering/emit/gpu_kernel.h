// A kernel as a `gpu.func`. Threads take the place of the CPU's vector lanes.
#pragma once

#include <cstdint>
#include <string>

#include "weft/lowering/fusion/kernel.h"
#include "weft/lowering/mlir/builder.h"

namespace weft::lowering {

struct Grid {
  std::int64_t blocks;
  int threads;
};

/// Defines a function that takes a pointer for each of the kernel's slots, and tells how to launch
/// it. The kernel must have been fused for `Platform::kCuda`.
Grid emit_gpu_kernel(Builder& builder, const Kernel& kernel, const std::string& name);

}  // namespace weft::lowering
