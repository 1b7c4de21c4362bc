// The activations that multiply a number by a gate. Internal.
#pragma once

#include "weft/core/array.h"

namespace weft::nn {

/// A distribution function that has reached 0 and 1 by -1,000 and 1,000.
using Gate = Array (*)(const Array& x);

/// x * gate(x), for f32 or f64. No infinity meets a 0 in it, or in its derivatives.
Array gated(const Array& x, Gate gate);

}  // namespace weft::nn
