// The files that `WEFT_DUMP=DIR` asks for.
#pragma once

#include "weft/ir/program.h"
#include "weft/lowering/target.h"

namespace weft::lowering {

/// Writes each form that the program takes as it is compiled, if that is wanted. Throws `Error` if
/// it cannot.
void dump_compilation(const ir::Program& program, const Target& target);

}  // namespace weft::lowering
