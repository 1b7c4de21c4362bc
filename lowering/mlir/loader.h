// Links an object file into this process.
#pragma once

#include <string_view>

#include "weft/lowering/mlir/machine_code.h"

namespace weft::lowering {

/// Each object gets one mapping of its own, and no state is shared between them.
MachineCode load_object(std::string_view object, std::string_view entry);

}  // namespace weft::lowering
