// A convolution with few channels as kernels whose vectors run along a row of pixels:
//
//   output[pixel] = the sum over the taps of input[pixel + tap] kernel[tap]
//
// Each channel becomes a *plane* of its own, so that a tap loads neighbouring pixels.
#pragma once

#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"

namespace weft::lowering {

/// The input with the convolution's padding around it.
ir::Var with_padding(ir::Rewriter& rewriter, const ir::Conv& conv, ir::Var input);

/// Adds equations that compute a `conv`. They multiply the padding too.
ir::Var sliding_sums(ir::Rewriter& rewriter, const ir::Conv& conv, ir::Var input, ir::Var kernel);

}  // namespace weft::lowering
