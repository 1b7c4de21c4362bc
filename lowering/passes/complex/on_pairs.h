// An op that the host runs on complex arrays, in a program that has none. Its operands and results
// are real arrays with a last axis over the two parts, which have the same bytes.
#pragma once

#include <vector>

#include "weft/ir/op.h"

namespace weft::lowering {

/// The type of `interleaved` parts. A real type stays.
ir::Type type_of_pairs(const ir::Type& type);

/// The op that does what `op` does to operands of these types.
ir::Op on_pairs(const ir::Op& op, std::vector<ir::Type> operands);

}  // namespace weft::lowering
