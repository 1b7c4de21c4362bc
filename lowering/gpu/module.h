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
  /// Whether the plan's arena and the place for a check's failure are two more parameters.
  bool takes_arena = false;
  /// The positions in `buffers` for which it can take a number instead, as parameters.h says.
  std::vector<int> numbers = {};
  /// The steps whose checks it makes.
  std::vector<const Step*> checks = {};
};

struct GpuModule {
  std::vector<std::string> kernel_names;
  /// By step. Copies, calls, and loops and branches that the host walks through have none.
  std::vector<std::vector<GridLaunch>> launches;
  /// By step: whether a neighbouring loop or branch does its work, in a kernel that they share.
  std::vector<bool> is_absorbed;
};

/// Equal kernels are emitted once.
GpuModule emit_gpu_module(Builder& builder, const Plan& plan);

}  // namespace weft::lowering
