// Describes the equations that compiled code hands to the runtime.
#pragma once

#include "weft/ir/program.h"
#include "weft/runtime/calls.h"

namespace weft::lowering {

runtime::Call call_for(const ir::Program& program, const ir::Equation& equation);

}  // namespace weft::lowering
