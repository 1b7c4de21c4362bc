// The kernels of one plan for a GPU, and how each step launches them.
#pragma once

#include <string>
#include <vector>

#include "weft/lowering/gpu/kernel.h"
#include "weft/lowering/plan/plan.h"

namespace weft::lowering {

struct GridLaunch {
  /// Its position in `GpuModule::kernel_names`.
  int kernel;
  Grid grid;
  /// The kernel's parameters. Each points at global memory, aligned to 16 bytes.
  std::vector<BufferId> buffers;
  /// Whether the plan's arena is one more parameter.
  bool takes_arena = false;
};

struct GpuModule {
  std::vector<std::string> kernel_names;
  /// By step. Copies, calls, and loops and branches that the host walks through have none.
  std::vector<std::vector<GridLaunch>> launches;
};

/// Equal kernels are emitted once.
GpuModule emit_gpu_module(Builder& builder, const Plan& plan);

}  // namespace weft::lowering
