// A whole loop or branch as one GPU kernel of one thread. lowering/serial_control.h says which.
#pragma once

#include <string>

#include "weft/lowering/buffer_plan.h"
#include "weft/lowering/emit/gpu_kernel.h"

namespace weft::lowering {

/// Defines a function that takes the step's reads, its writes, and its schedule's arena.
Grid emit_serial_control(Builder& builder, const Step& step, const NestedPlan& nested,
                         const std::string& name);

}  // namespace weft::lowering
