// Fourier transforms as a few kernels of butterflies, whose number grows with the logarithm of the
// length.
//
// This is Stockham's method. A signal of 1024 elements is a matrix whose columns are transforms
// that are done. Each stage makes those several times longer, and so fewer:
//
//   [1, 1024] -> [8, 128] -> [32, 32], transposed -> [4, 256] -> [1, 1024]
//
// Thanks to the transposition halfway, the rows are always long enough for vectors or a warp.
#pragma once

#include <optional>

#include "weft/ir/passes/rewriter.h"

namespace weft::lowering {

/// For `fft`, `rfft` and `irfft`.
std::optional<ir::Vars> expand_fourier(ir::Rewriter& rewriter, const ir::Op& op,
                                       const ir::Vars& inputs);

}  // namespace weft::lowering
