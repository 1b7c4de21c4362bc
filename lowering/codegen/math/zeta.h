// The constants for the sum of n! / (x + k)^(n + 1) over all k >= 0, which is a polygamma function.
// The first terms are added one by one, and the others by the Euler-Maclaurin formula.
#pragma once

#include <cstdint>

#include "weft/lowering/codegen/math/floats.h"

namespace weft::lowering::math {

struct ZetaSeries {
  explicit ZetaSeries(std::int64_t n);

  std::int64_t direct_terms;
  /// n! is root^(n + 1) times a correction near 1, so that the powers overflow and underflow where
  /// the terms do.
  double root, correction;
  /// The terms with Bernoulli numbers, for f64 and in the inverse square of x + `direct_terms`.
  Polynomial tail = {};
};

}  // namespace weft::lowering::math
