// The files that `WEFT_DUMP=DIR` asks for.
#pragma once

#include "weft/ir/program.h"
#include "weft/lowering/target.h"

namespace weft::lowering {

/// Writes each stage of the program's compilation, if that is wanted. Throws `Error` if it cannot.
void dump_stages(const ir::Program& program, const Target& target);

}  // namespace weft::lowering
