// Arrays that the evaluator owns while it runs. Internal.
#pragma once

#include <memory>

#include "weft/ir/type.h"

namespace weft::ir {

/// Uninitialised memory for one array.
using Storage = std::unique_ptr<char[]>;

/// Throws `Error` if there is not enough memory.
Storage allocate_storage(const Type& type);

}  // namespace weft::ir
