// Draws from the gamma distribution, and how they move with its parameter. Internal.
#pragma once

#include "weft/core/array.h"

namespace weft::random {

struct GammaDraws {
  Array values, logarithms;
};

/// One f64 draw for each element of the f64 `a`, from random numbers of the dtype `noise`.
GammaDraws draw_gamma(const Array& key, const Array& a, DType noise);

}  // namespace weft::random
