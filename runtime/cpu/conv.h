// Convolutions and their transposes. Internal.
#pragma once

#include "weft/ir/op.h"
#include "weft/runtime/context.h"

namespace weft::runtime {

/// Prepares an op of the window family for f32 (on oneDNN) or f64 (patches and OpenBLAS).
HostFunction prepare_conv(const ir::Op& op, DType dtype);

/// Whether the op is a long gradient of an input that is computed as a short sum for each tap, and
/// then a short sum over the taps.
bool sums_taps_apart(const ir::Op& op);

}  // namespace weft::runtime
