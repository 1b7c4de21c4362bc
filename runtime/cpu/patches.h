// Convolutions as matrix products. A patch is the part of the input that one output pixel reads,
// so the output is the matrix of patches times the kernel. Internal.
#pragma once

#include "weft/ir/primitives/taps.h"

namespace weft::runtime {

/// oneDNN has only f32.
enum class MatrixLibrary : std::uint8_t { kOpenblas, kOnednn };

/// Computes one of the three arrays from the others, in f32 or f64. None of them is empty.
void convolve_patches(const ir::ConvGeometry& geometry, ir::ConvPart computed, DType dtype,
                      MatrixLibrary library, ir::ConvArrays<void*> arrays);

}  // namespace weft::runtime
