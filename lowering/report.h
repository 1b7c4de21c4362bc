// A readable summary of what the compiler made of a program.
#pragma once

#include <string>

#include "weft/lowering/buffer_plan.h"
#include "weft/lowering/schedule.h"
#include "weft/runtime/profile.h"

namespace weft::lowering {

/// A line for each step, then the number of kernels and the bytes planned for temporaries.
std::string report(const Schedule& schedule, const BufferPlan& plan);

/// How a profile shows a step.
runtime::Activity activity_of(const Schedule& schedule, const Step& step);

}  // namespace weft::lowering
