// Operations on each element, and the operators. Operands broadcast and promote as in JAX.
#pragma once

#include <cmath>
#include <concepts>
#include <cstdlib>
#include <optional>

#include "weft/core/array.h"
#include "weft/core/ops/options.h"

namespace weft {

// Calls on plain numbers stay plain. Without these, `abs(-1.5)` would find C's `abs(int)`.
using std::abs, std::isfinite, std::isinf, std::isnan, std::signbit, std::copysign;
using std::acos, std::asin, std::atan, std::atan2, std::cos, std::sin, std::tan;
using std::acosh, std::asinh, std::atanh, std::cosh, std::sinh, std::tanh;
using std::cbrt, std::hypot, std::pow, std::sqrt, std::erf, std::erfc, std::lgamma;
using std::ceil, std::floor, std::round, std::trunc, std::fmod, std::remainder;
using std::exp, std::exp2, std::expm1, std::log, std::log10, std::log1p, std::log2;

/// The dtype that two arrays of these dtypes give together.
DType promote_types(DType a, DType b);

// Arithmetic. Integers wrap.

/// x + y. For bools, or.
Array add(Operand x, Operand y);
/// x - y.
Array subtract(Operand x, Operand y);
/// x * y. For bools, and.
Array multiply(Operand x, Operand y);
/// x / y, which is a float even for integers.
Array divide(Operand x, Operand y);
/// x / y rounded down.
Array floor_divide(Operand x, Operand y);
/// What `floor_divide` leaves, with the sign of `y`. This is `%`.
Array remainder(Operand x, Operand y);
/// The remainder with the sign of `x`, as in C.
Array fmod(Operand x, Operand y);
/// x to the power y. A small bare integer exponent becomes multiplications.
Array pow(Operand x, Operand y);
/// `pow` under a name that C does not overload, so that `grad(power)` compiles.
Array power(Operand x, Operand y);
/// -x.
Array negative(Operand x);
/// x * x.
Array square(Operand x);
/// 1 / x.
Array reciprocal(Operand x);
/// The magnitude, which is real.
Array abs(Operand x);
/// -1, 0 or 1. Zeros and NaN stay as they are. For a complex number, x / abs(x).
Array sign(Operand x);
/// The magnitude of `x` with the sign of `y`.
Array copysign(Operand x, Operand y);
/// The greater. NaN wins.
Array maximum(Operand x, Operand y);
/// The lesser. NaN wins.
Array minimum(Operand x, Operand y);
/// `x` limited to [low, high]. Either bound may be `none`.
Array clip(Operand x, Operand low, Operand high);
Array clip(Operand x, Operand low, None high);
Array clip(Operand x, None low, Operand high);
/// `on_true` where the condition is not zero, and `on_false` elsewhere.
Array where(Operand condition, Operand on_true, Operand on_false);

// Complex numbers. A real operand has the imaginary part 0.

/// real + i imag, of two real operands.
Array to_complex(Operand real, Operand imag);
/// The parts.
Array real(Operand x);
Array imag(Operand x);
/// The conjugate.
Array conj(Operand x);
/// The argument, in [-pi, pi].
Array angle(Operand x);

// Rounding. Integers stay as they are.

/// Rounds down.
Array floor(Operand x);
/// Rounds up.
Array ceil(Operand x);
/// Rounds towards zero.
Array trunc(Operand x);
/// Rounds to the nearest, and halves to even.
Array round(Operand x);
Array round(Operand x, int decimals);

// Functions of real numbers. Integers become f32, or f64 if they have 64 bits. Those that <complex>
// has take complex numbers too, as do `rsqrt`, `exp2`, `expm1`, `log2` and `log1p`.

/// The square root.
Array sqrt(Operand x);
/// 1 / sqrt(x).
Array rsqrt(Operand x);
/// The cube root.
Array cbrt(Operand x);
/// sqrt(x * x + y * y), without overflow.
Array hypot(Operand x, Operand y);
/// e to the power x.
Array exp(Operand x);
/// 2 to the power x.
Array exp2(Operand x);
/// exp(x) - 1, accurate near zero.
Array expm1(Operand x);
/// The natural logarithm.
Array log(Operand x);
/// The logarithm to base 2.
Array log2(Operand x);
/// The logarithm to base 10.
Array log10(Operand x);
/// log(1 + x), accurate near zero.
Array log1p(Operand x);
/// log(exp(x) + exp(y)), without overflow.
Array logaddexp(Operand x, Operand y);
/// The circular functions, of radians.
Array sin(Operand x);
Array cos(Operand x);
Array tan(Operand x);
/// Their inverses.
Array asin(Operand x);
Array acos(Operand x);
Array atan(Operand x);
/// The angle of the point (x, y), in [-pi, pi].
Array atan2(Operand y, Operand x);
/// The hyperbolic functions.
Array sinh(Operand x);
Array cosh(Operand x);
Array tanh(Operand x);
/// Their inverses.
Array asinh(Operand x);
Array acosh(Operand x);
Array atanh(Operand x);
/// The error function.
Array erf(Operand x);
/// 1 - erf(x), accurate for large x.
Array erfc(Operand x);
/// The inverse of `erf`.
Array erfinv(Operand x);
/// The logarithm of the magnitude of the gamma function.
Array lgamma(Operand x);
/// The derivative of `lgamma`.
Array digamma(Operand x);

// Tests and comparisons, which give bools.

/// Whether it is NaN.
Array isnan(Operand x);
/// Whether it is infinite.
Array isinf(Operand x);
/// Whether it is neither.
Array isfinite(Operand x);
/// Whether the sign bit is set, as it is for -0.
Array signbit(Operand x);
/// The comparison operators by name.
Array equal(Operand x, Operand y);
Array not_equal(Operand x, Operand y);
Array less(Operand x, Operand y);
Array less_equal(Operand x, Operand y);
Array greater(Operand x, Operand y);
Array greater_equal(Operand x, Operand y);
/// Logic, in which whatever is not zero is true.
Array logical_not(Operand x);
Array logical_and(Operand x, Operand y);
Array logical_or(Operand x, Operand y);
Array logical_xor(Operand x, Operand y);

struct CloseOptions {
  double rtol = 1e-5;
  double atol = 1e-8;
  detail::Flag equal_nan = false;
};
/// Where |x - y| <= atol + rtol * |y|. An infinity is close only to itself.
Array isclose(Operand x, Operand y, const CloseOptions& options = {});
/// Whether `isclose` holds everywhere. It reads the values, so it cannot be traced.
bool allclose(Operand x, Operand y, const CloseOptions& options = {});
/// Whether the shapes and all elements are equal. It reads the values too.
bool array_equal(Operand x, Operand y);

struct NanToNumOptions {
  double nan = 0;
  /// By default, the dtype's greatest and least finite values.
  std::optional<double> posinf = {};
  std::optional<double> neginf = {};
};
/// Replaces NaN and the infinities with finite numbers.
Array nan_to_num(Operand x);
Array nan_to_num(Operand x, const NanToNumOptions& options);

// Bits.

/// The bit operators by name, for integers and bools.
Array bitwise_not(Operand x);
Array bitwise_and(Operand x, Operand y);
Array bitwise_or(Operand x, Operand y);
Array bitwise_xor(Operand x, Operand y);
/// x << count. A count that is negative or reaches the width shifts everything out.
Array left_shift(Operand x, Operand count);
/// x >> count, which copies the sign of a signed integer.
Array right_shift(Operand x, Operand count);
/// The same bits as another dtype of the same width.
Array bitcast(Operand x, DType dtype);

// Operators.

Array operator+(Operand x);
Array operator-(Operand x);
Array operator~(Operand x);
Array operator+(Operand x, Operand y);
Array operator-(Operand x, Operand y);
Array operator*(Operand x, Operand y);
Array operator/(Operand x, Operand y);
Array operator%(Operand x, Operand y);
Array operator&(Operand x, Operand y);
Array operator|(Operand x, Operand y);
Array operator^(Operand x, Operand y);
Array operator<<(Operand x, Operand y);
Array operator>>(Operand x, Operand y);
Array operator==(Operand x, Operand y);
Array operator!=(Operand x, Operand y);
Array operator<(Operand x, Operand y);
Array operator<=(Operand x, Operand y);
Array operator>(Operand x, Operand y);
Array operator>=(Operand x, Operand y);

// These three compete with the built-in operators on `bool`. The exact match on the left makes them
// win for arrays, and `array && flag` is left to C++, which short-circuits. Without the casts,
// g++ 12 cannot choose a constructor.
Array operator!(const Array& x);
template <std::derived_from<Array> T>
Array operator&&(const T& x, const detail::ArrayOperand& y) {
  return logical_and(Operand(x, y.location()), static_cast<const Operand&>(y));
}
template <std::derived_from<Array> T>
Array operator||(const T& x, const detail::ArrayOperand& y) {
  return logical_or(Operand(x, y.location()), static_cast<const Operand&>(y));
}

}  // namespace weft
