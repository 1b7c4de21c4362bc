// A plan as text.
#pragma once

#include <string>

#include "weft/lowering/plan/plan.h"
#include "weft/runtime/profile.h"

namespace weft::lowering {

/// A line for each step, then the number of kernels and the bytes planned for temporaries.
std::string report(const Plan& plan);

/// The same with all that each step says: its buffers, its call's sizes or its kernel's loops.
std::string format_as(const Plan& plan);

/// How a profile shows a step.
runtime::Activity activity_of(const Plan& plan, const Step& step);

}  // namespace weft::lowering
