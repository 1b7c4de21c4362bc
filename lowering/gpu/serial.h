// A whole loop or branch as one GPU kernel, in which each thread works by itself. There is one
// thread where plan/serial_control.h says so, and one for each trip where plan/threaded_loops.h
// does.
#pragma once

#include <string>

#include "weft/lowering/gpu/kernel.h"
#include "weft/lowering/plan/plan.h"

namespace weft::lowering {

/// Defines a function that takes the step's reads, its writes, and its plan's arena.
Grid emit_serial_control(Builder& builder, const Step& step, const std::string& name);

/// Defines a function that takes the loop's reads and its writes.
Grid emit_threaded_loop(Builder& builder, const Step& loop, const std::string& name);

}  // namespace weft::lowering
