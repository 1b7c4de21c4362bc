// Draws from the Poisson distribution. Internal.
#pragma once

#include "weft/core/array.h"

namespace weft::random {

/// One i64 count for each element of the f64 `rate`.
Array draw_poisson(const Array& key, const Array& rate);

}  // namespace weft::random
