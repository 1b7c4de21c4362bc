// The files that `WEFT_DUMP=DIR` asks for.
#pragma once

#include <string_view>

#include "weft/ir/program.h"

namespace weft::lowering {

/// Writes each stage of the program's compilation, if that is wanted. Throws `Error` if it cannot.
void dump_stages(const ir::Program& program, std::string_view target);

}  // namespace weft::lowering
