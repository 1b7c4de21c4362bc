// Fourier transforms of a few arrays, element by element, written out with no loop.
#pragma once

#include <vector>

#include "weft/lowering/passes/complex/parts.h"

namespace weft::lowering {

/// Result k is the sum of x[j] exp(-2 pi i j k / n), where n is the number of arrays.
std::vector<Parts> butterfly(const std::vector<Parts>& x);

}  // namespace weft::lowering
