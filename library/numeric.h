// Convolutions of vectors, Kronecker products, polynomials and integrals, with NumPy's meanings.
#pragma once

#include <concepts>
#include <optional>
#include <string_view>
#include <utility>

#include "weft/core/array.h"
#include "weft/core/ops/options.h"

namespace weft {

struct ConvolveOptions {
  /// "full" for every overlap, "same" for the length of the longer, or "valid" for whole overlaps.
  std::string_view mode = "full";
};
/// The convolution of two vectors, which are the coefficients of two polynomials to multiply.
Array convolve(Operand a, Operand b, const ConvolveOptions& options = {});

/// The blocks `a[i] * b`, side by side.
Array kron(Operand a, Operand b);

/// The polynomial at each element of `x`. The coefficient of the highest power comes first.
Array polyval(Operand coefficients, Operand x);

struct TrapezoidOptions {
  /// Where the samples are: a vector, or an array like `y`. By default they are `dx` apart.
  std::optional<Array> x = {};
  Array dx = 1;
  Axis axis = -1;
};
/// The integral of samples along an axis, by the trapezoidal rule.
Array trapezoid(Operand y);
Array trapezoid(Operand y, const TrapezoidOptions& options);
// A template, so that g++ 12 cannot read options in braces as an array.
template <std::derived_from<Array> X>
Array trapezoid(Operand y, const X& x, TrapezoidOptions options = {}) {
  options.x = x;
  return trapezoid(std::move(y), options);
}

}  // namespace weft
