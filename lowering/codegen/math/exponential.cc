// exp and its kin. Each writes x as n log(2) + r, so that exp(x) is 2^n times a polynomial in r.
#include <cmath>
#include <numbers>

#include "weft/lowering/codegen/math/coefficients.h"
#include "weft/lowering/codegen/math/floats.h"
#include "weft/lowering/codegen/math/math.h"

namespace weft::lowering::math {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

constexpr int kLift = 64;

/// What log(2) exceeds its nearest float by.
double ln2_remainder(Value x) { return by_dtype(x, -1.904654299957768e-9, 2.3190468138462996e-17); }

/// Below this, exp(x) rounds to 0.
double underflow_bound(Value x) { return by_dtype(x, -104.5, -746.0); }
/// Above this, even exp(x) / 2 overflows.
double overflow_bound(Value x) { return by_dtype(x, 90.0, 711.0); }
/// Beyond this, one of exp(x) and 1 is lost in the other.
double saturation_bound(Value x) { return by_dtype(x, 20.0, 40.0); }

Value clamp_to_range(Value x) {
  return at_most(at_least(x, underflow_bound(x)), overflow_bound(x));
}

/// x - n log(2).
Value reduce(Value x, Value n) { return multiply_add(n, -ln2_remainder(x), fma(n, -ln2, x)); }

Value exp_near_zero(Value r) { return multiply_add(r, evaluate(kExpFit, r), 1); }
Value expm1_near_zero(Value r) { return multiply_add(r * r, evaluate(kExpm1Fit, r), r); }

/// The float whose exponent field is the low bits of `field`.
Value power_of_two(Value field) { return from_bits(field << mantissa_bits(from_bits(field))); }

/// x 2^n, where the low bits of `field` are n plus twice the bias. It takes two factors to reach
/// both the subnormal numbers and infinity.
Value scale(Value x, Value field) {
  const Value half = field >> 1;
  return x * power_of_two(half) * power_of_two(field - half);
}

/// exp(x) 2^power, for x within the bounds.
Value scaled_exp(Value x, int power) {
  const Rounded n = round_product(x, log2e, 2 * exponent_bias(x) + power);
  return scale(exp_near_zero(reduce(x, n.value)), n.bits);
}

Value half_exp_of_magnitude(Value x) { return scaled_exp(at_most(abs(x), overflow_bound(x)), -1); }

/// exp(x) 2^kLift, for x <= 0. One factor is enough for that, since it is never subnormal.
Value lifted_exp_of_negative(Value x) {
  x = at_least(x, underflow_bound(x));
  const Rounded n = round_product(x, log2e, exponent_bias(x) + kLift);
  return exp_near_zero(reduce(x, n.value)) * power_of_two(n.bits);
}

/// exp(x) for x within the bounds. The estimate would flush a subnormal result, so it gives the
/// root. The last factor, 1 + r, makes up for the rounding of its exponent.
Value estimated_exp(Value x) {
  const Value exponent = x * (log2e / 2), root = estimate_exp2(exponent);
  return root * multiply_add(root, fma(exponent, -2 * ln2, x), root);
}

/// e = expm1(2 |x|), of which tanh(|x|) is e / (e + 2). That quotient forgives a rough reduction.
Value tanh_numerator(Value x) {
  const Value size = abs(x);
  const Value twice = at_most(size + size, saturation_bound(x));
  const Rounded n = round_product(twice, log2e, exponent_bias(x));
  const Value power = power_of_two(n.bits);
  return multiply_add(power, expm1_near_zero(fma(n.value, -ln2, twice)), power - 1);
}

}  // namespace

Value exp(Value x) { return scaled_exp(clamp_to_range(x), 0); }

Value exp_of_negative(Value x) { return lifted_exp_of_negative(x) * std::ldexp(1.0, -kLift); }

Value extended_exp(Extended x) {
  const Value high = clamp_to_range(x.high);
  const Rounded n = round_product(high, log2e, 2 * exponent_bias(high));
  const Value r_high = fma(n.value, -ln2, high);
  const Value r_low = multiply_add(n.value, -ln2_remainder(high), select(high == x.high, x.low, 0));
  const Value r = r_high + r_low;
  const Extended sum = exact_sum(constant_like(r, 1), r_high);
  return scale(sum.high + (sum.low + multiply_add(r * r, evaluate(kExpm1Fit, r), r_low)), n.bits);
}

Value exp2(Value x) {
  x = at_most(at_least(x, underflow_bound(x) * log2e), overflow_bound(x) * log2e);
  const Rounded n = round_product(x, 1, 2 * exponent_bias(x));
  return scale(exp_near_zero((x - n.value) * ln2), n.bits);
}

Value expm1(Value x) {
  // Half of the result is computed, because 2^n may overflow where the result does not.
  const Value clamped = at_most(at_least(x, -saturation_bound(x)), overflow_bound(x) - 1);
  const Rounded n = round_product(clamped, log2e, exponent_bias(x) - 1);
  const Value half_power = power_of_two(n.bits);
  const Value half =
      multiply_add(half_power, expm1_near_zero(reduce(clamped, n.value)), half_power - 0.5);
  return select(abs(x) < epsilon(x) / 4, x, half + half);
}

Value logistic(Value x) {
  const Value small = lifted_exp_of_negative(-abs(x));
  const double one = std::ldexp(1.0, kLift);
  return select(has_sign(x), small, one) / (small + one);
}

Value sinh(Value x) {
  const Value size = abs(x);
  const Value half = half_exp_of_magnitude(x);
  return flip_sign(select(size < 1, evaluate_odd(kSinhFit, size), half - 0.25 / half), x);
}

Value cosh(Value x) {
  const Value half = half_exp_of_magnitude(x);
  return half + 0.25 / half;
}

Value tanh(Value x) {
  const Value e = tanh_numerator(x);
  return flip_sign(e / (e + 2), x);
}

Value rough_exp(Value x) { return estimated_exp(clamp_to_range(x)); }

Value rough_exp_of_negative(Value x) { return estimated_exp(at_least(x, underflow_bound(x))); }

Value rough_logistic(Value x) {
  const Value small = rough_exp_of_negative(-abs(x));
  return select(has_sign(x), small, 1) * estimate_reciprocal(small + 1);
}

Value rough_tanh(Value x) {
  const Value e = tanh_numerator(x);
  return flip_sign(e * estimate_reciprocal(e + 2), x);
}

}  // namespace weft::lowering::math
