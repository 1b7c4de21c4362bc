// Convolutions and their transposes. Internal.
#pragma once

#include "weft/ir/op.h"
#include "weft/runtime/context.h"
#include "weft/runtime/cpu/vectors.h"

namespace weft::runtime {

/// Prepares an op of the window family for f32 or f64. Taps in the padding are left out.
HostFunction prepare_conv(const ir::Op& op, DType dtype, int vector_bytes = widest_vector_bytes());

}  // namespace weft::runtime
