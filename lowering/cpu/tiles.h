// CPU kernels that read an operand transposed, and so work in square tiles.
#pragma once

#include <vector>

#include "weft/lowering/mlir/builder.h"
#include "weft/lowering/schedule/cpu.h"

namespace weft::lowering {

/// A larger tile would not fit the registers.
inline constexpr int kMaxTileSide = 16;

/// Emits the units from `begin` up to `end`, for a strategy that has a `tile_loop`.
void emit_tiled_kernel(Builder& builder, const Kernel& kernel, const CpuStrategy& strategy,
                       std::vector<Pointer> buffers, Value begin, Value end);

}  // namespace weft::lowering
