// A convolution as one matrix product, for a target that has no library of convolutions.
//
// The *patch* of an output pixel is the input that the kernel covers there, and a *tap* is one
// position in the kernel. For the input a b c d and a kernel of three taps:
//
//   output = [a b c] kernel
//            [b c d]
#pragma once

#include <optional>

#include "weft/ir/passes/rewriter.h"

namespace weft::lowering {

/// Expands `conv` or one of its two transposes. The result contains a `dot`.
std::optional<ir::Vars> expand_convolution(ir::Rewriter& rewriter, const ir::Op& op,
                                           const ir::Vars& inputs);

}  // namespace weft::lowering
