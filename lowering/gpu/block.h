// Many steps in one kernel. A block of threads does each together, and then meets at a barrier:
//
//   while (true) {
//     test's kernels; barrier; goes_on = *result; barrier; if (!goes_on) break;
//     first kernel; barrier; second kernel; barrier; ...
//   }
//
// All threads read the same conditions, so they take the same path. Temporaries lie in shared
// memory if they fit. A check that fails leaves its number in memory for the host, and ends the
// block, because a trap would spoil the GPU's context for good.
#pragma once

#include <vector>

#include "weft/lowering/gpu/parameters.h"
#include "weft/lowering/plan/control_in_kernels.h"

namespace weft::lowering {

/// The steps that make checks, also in bodies. The i32 that reports a failure counts them from 1.
std::vector<const Step*> checks_in(Series steps);
/// The inputs and outputs of the plan that the steps use.
std::vector<BufferId> boundary_of(const Plan& plan, Series steps);

// These define a kernel that takes `boundary_of` its steps, the plan's arena, and that i32.

Grid emit_series(Builder& builder, const Plan& plan, Series steps, const KernelHead& head);
Grid emit_block_for_each_trip(Builder& builder, const Plan& plan, const Step& loop,
                              const KernelHead& head);

}  // namespace weft::lowering
