// Rewrites the reductions between devices that NCCL lacks or gets wrong.
#pragma once

#include "weft/ir/program.h"

namespace weft::lowering {

/// NCCL has no 16-bit integers, rounds 16-bit floats at every step, and drops NaN in a maximum.
ir::Program legalize_for_nccl(const ir::Program& program);

}  // namespace weft::lowering
