// What the files of this folder share: the layout of floats, polynomials, sums in twice the
// precision, and the cores of exp, log and sin.
#pragma once

#include <array>
#include <functional>
#include <limits>
#include <string>

#include "weft/lowering/mlir/builder.h"

namespace weft::lowering::math {

using Values = Builder::Values;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// One of two numbers, by the dtype of `x`.
template <class T>
T by_dtype(Value x, T for_f32, T for_f64) {
  return x.dtype == f32 ? for_f32 : for_f64;
}

inline int mantissa_bits(Value x) { return by_dtype(x, 23, 52); }
inline int exponent_bias(Value x) { return by_dtype(x, 127, 1023); }
/// The distance from 1 to the next number.
inline double epsilon(Value x) { return by_dtype(x, 0x1p-23, 0x1p-52); }

/// A float's bits as an unsigned integer, and back.
inline Value bits_of(Value x) { return bitcast(x, by_dtype(x, u32, u64)); }
inline Value from_bits(Value bits) { return bitcast(bits, bits.dtype == u32 ? f32 : f64); }

/// Whether the sign bit is set, as it is in -0.
Value has_sign(Value x);
/// `value`, negated where `source` has its sign bit set.
Value flip_sign(Value value, Value source);

/// Each of these keeps NaN, and is a single x86 instruction.
inline Value at_least(Value x, double bound) { return select(x < bound, bound, x); }
inline Value at_most(Value x, double bound) { return select(x > bound, bound, x); }

/// A number rounded to an integer by adding a constant so large that no fraction is left.
struct Rounded {
  /// The integer, as a float.
  Value value;
  /// An unsigned integer whose low bits are those of the integer plus the offset.
  Value bits;
};
/// Rounds `x * factor`, which must be below 2^(mantissa bits - 2).
Rounded round_product(Value x, double factor, int offset = 0);

/// Coefficients from the constant term up. Trailing zeros are padding.
struct Polynomial {
  std::array<float, 12> for_f32;
  std::array<double, 28> for_f64;
};
Value evaluate(const Polynomial& polynomial, Value x);
/// x + x^3 P(x^2).
Value evaluate_odd(const Polynomial& polynomial, Value x);

/// The unrounded sum of two floats, of which `low` is much the smaller.
struct Extended {
  Value high, low;
};
/// Exact if `a` is 0 or at least as large as `b`.
Extended exact_sum(Value a, Value b);
Extended exact_product(Value a, Value b);
/// The product but for that of the two low parts.
Extended multiply(Extended a, Extended b);
/// `number` in two parts of the dtype of `like`.
Extended extended_constant(Value like, long double number);

/// Replaces `results` by `rule(operands)` in the lanes where `is_rare` holds. The rule works on
/// scalars. The CPU has one copy of it, the function `name`, so that even a long one costs little
/// time to compile.
Values patch_rare_lanes(const std::string& name, Value is_rare, const Values& operands,
                        const Values& results, const std::function<Values(const Values&)>& rule);

/// exp(x) for x <= 0.
Value exp_of_negative(Value x);
Value rough_exp_of_negative(Value x);
/// Rounds only once, so a result that is a float comes out exactly.
Value extended_exp(Extended x);
/// log(x) for a positive, finite x that is not subnormal.
Value log_of_normal(Value x);
/// log(x) to ten more bits. If it is not finite, `low` is 0.
Extended extended_log(Value x);

struct SineAndCosine {
  Value sine, cosine;
};
/// sin(pi x) and cos(pi x) for |x| <= 1/2.
SineAndCosine sin_cos_pi(Value x);

}  // namespace weft::lowering::math
