// Checks inside a GPU's kernel. One that fails leaves its number in an i32, which the host reads
// after the kernel, and ends its threads. A trap would spoil the GPU's context for good.
#pragma once

#include <vector>

#include "weft/lowering/mlir/builder.h"
#include "weft/lowering/plan/control_in_kernels.h"

namespace weft::lowering {

/// The steps that make checks, also in bodies. Their numbers count from 1 in this list.
std::vector<const Step*> checks_in(Series steps);

/// The checks of one kernel.
struct KernelChecks {
  std::vector<const Step*> steps;
  Pointer failure;

  /// If the block has barriers ahead, `holds` must be the same in all of its threads.
  void emit(const Step& check, Value holds) const;
};

}  // namespace weft::lowering
