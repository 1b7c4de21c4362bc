// A kernel of fusion as a `gpu.func`. gpu_strategy.h says how its loops become threads.
#pragma once

#include <cstdint>
#include <string>

#include "weft/lowering/kernel/kernel.h"
#include "weft/lowering/mlir/builder.h"

namespace weft::lowering {

struct Grid {
  std::int64_t blocks;
  int threads;
};

/// The dtype in which threads count this many elements. Idle threads count up to twice as far.
inline DType index_type_for(std::int64_t elements) { return elements < (1 << 30) ? i32 : i64; }

/// Defines a function that takes a pointer for each of the kernel's slots, and tells how to launch
/// it. The kernel must have been fused for `Platform::kCuda`.
Grid emit_gpu_kernel(Builder& builder, const Kernel& kernel, const std::string& name);

}  // namespace weft::lowering
