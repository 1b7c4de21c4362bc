// Weft's own transcendental functions, for f32 and f64 values of any number of lanes, on the CPU
// and the GPU. docs/compiled-math.md has their error bounds. Special values are as in C.
//
// A lane's result depends on nothing but its own operands: not on its neighbours, and not on how
// many there are. So a value that two kernels both compute has the same bits in each.
#pragma once

#include <cstdint>
#include <utility>

#include "weft/lowering/mlir/builder.h"

namespace weft::lowering::math {

// exponential.cc
Value exp(Value x);
Value exp2(Value x);
Value expm1(Value x);
Value logistic(Value x);
Value sinh(Value x);
Value cosh(Value x);
Value tanh(Value x);

// logarithm.cc
Value log(Value x);
Value log2(Value x);
Value log10(Value x);
Value log1p(Value x);
Value asinh(Value x);
Value acosh(Value x);
Value atanh(Value x);

// power.cc
Value pow(Value x, Value y);
Value cbrt(Value x);
Value hypot(Value x, Value y);
/// Exact, with the sign of `x`.
Value fmod(Value x, Value y);

// trigonometric.cc
Value sin(Value x);
Value cos(Value x);
/// The same bits as those two, for little more than the work of one.
std::pair<Value, Value> sin_and_cos(Value x);
Value tan(Value x);
Value asin(Value x);
Value acos(Value x);
Value atan(Value x);
Value atan2(Value y, Value x);

// error_function.cc
Value erf(Value x);
Value erfc(Value x);
Value erfinv(Value x);

// gamma.cc
Value lgamma(Value x);
/// Derivative `order + 1` of lgamma. At a pole it is infinite for an odd order, and else NaN.
Value polygamma(std::int64_t order, Value x);

// Shorter formulas on a GPU's estimates, for scalars of f32 that end up rounded to halves. They
// keep subnormal numbers and special values.
/// These three are within 16 ULPs.
Value rough_exp(Value x);
Value rough_logistic(Value x);
Value rough_erf(Value x);
/// Within 16 ULPs too, but it may exceed 1 by one of them.
Value rough_tanh(Value x);
/// Off by up to 5e-5 of its value, which is a tenth of an f16's ULP.
Value rough_erfc(Value x);

}  // namespace weft::lowering::math
