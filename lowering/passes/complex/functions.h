// The functions of complex numbers, in terms of those of real ones.
#pragma once

#include <span>

#include "weft/lowering/passes/complex/parts.h"

namespace weft::lowering {

/// What an elementwise primitive, such as `kDiv` or `kAsin`, makes of complex operands. The
/// formulas keep C99's branch cuts, signed zeros and infinities, and overflow only if the result
/// does.
Parts complex_function(const ir::Primitive& primitive, std::span<const Parts> operands);

}  // namespace weft::lowering
