// How a layer takes any real dtype. Internal.
#pragma once

#include <functional>
#include <utility>

#include "weft/core/ops/internal.h"
#include "weft/core/ops/numerics.h"

namespace weft::detail {

/// `compute` on `x` as a float. It works in at least f32, and its result is rounded once.
inline Array on_floats(const char* name, const Operand& x,
                       std::function<Array(const Array&)> compute) {
  return public_call(name, x.location(), [&] {
    check_real(x);
    const Array result = as_one_operation(in_accumulator(as_float(x)), std::move(compute));
    return weak_like(strict::convert(result, float_dtype(x.dtype())), x);
  });
}

/// `x` as a strong float of at least 32 bits, for a layer that has several operands.
inline Array widened(const Array& x, const Promotion& operands) {
  check_real(x);
  return operands.convert(x, accumulator_dtype(float_dtype(operands.dtype())));
}

/// The way back, for its result.
inline Array rounded(const Array& result, const Promotion& operands) {
  return operands.mark(strict::convert(result, float_dtype(operands.dtype())));
}

}  // namespace weft::detail
