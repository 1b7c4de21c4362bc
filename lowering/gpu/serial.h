// A whole loop or branch as one GPU kernel of one thread. lowering/plan/serial_control.h says
// which.
#pragma once

#include <string>

#include "weft/lowering/gpu/kernel.h"
#include "weft/lowering/plan/plan.h"

namespace weft::lowering {

/// Defines a function that takes the step's reads, its writes, and its schedule's arena.
Grid emit_serial_control(Builder& builder, const Step& step, const std::string& name);

}  // namespace weft::lowering
