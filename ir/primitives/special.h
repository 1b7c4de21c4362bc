// The special functions that the C library lacks. Compiled code is measured against these, so they
// work in extended precision. Internal.
#pragma once

#include <cstdint>

namespace weft::ir {

double erfinv(double x);

/// Derivative `order + 1` of lgamma. At a pole it is infinite if `order` is odd, and else NaN.
double polygamma(std::int64_t order, double x);

}  // namespace weft::ir
