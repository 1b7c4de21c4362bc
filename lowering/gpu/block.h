// Many steps in one kernel. A block of threads does each together, and then meets at a barrier:
//
//   while (true) {
//     test's kernels; barrier; goes_on = *result; barrier; if (!goes_on) break;
//     first kernel; barrier; second kernel; barrier; ...
//   }
//
// All threads read the same conditions, so they take the same path. Temporaries lie in shared
// memory if they fit.
#pragma once

#include <vector>

#include "weft/lowering/gpu/parameters.h"
#include "weft/lowering/plan/control_in_kernels.h"

namespace weft::lowering {

/// The inputs and outputs of the plan that the steps use.
std::vector<BufferId> boundary_of(const Plan& plan, Series steps);

// These define a kernel that takes `boundary_of` its steps, the plan's arena, and the i32 of
// checks.h.

Grid emit_series(Builder& builder, const Plan& plan, Series steps, const KernelHead& head);
Grid emit_block_for_each_trip(Builder& builder, const Plan& plan, const Step& loop,
                              const KernelHead& head);

}  // namespace weft::lowering
