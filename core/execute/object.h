// Compiling a program for somebody else's process. Internal.
#pragma once

#include <string_view>

#include "weft/ir/program.h"
#include "weft/lowering/cpu/exported.h"

namespace weft::detail {

using lowering::ExportedObject;

/// An object file with the C function `name`. `lowering::freestanding_target` has the targets.
ExportedObject compile_to_object(const ir::Program& program, std::string_view target,
                                 std::string_view name);

}  // namespace weft::detail
