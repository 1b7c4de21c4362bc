// log and its kin. Each writes x as 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2), so that
// log(x) is n log(2) + log1p(f).
#include <cmath>
#include <cstdint>
#include <numbers>

#include "weft/lowering/codegen/math/coefficients.h"
#include "weft/lowering/codegen/math/floats.h"
#include "weft/lowering/codegen/math/math.h"

namespace weft::lowering::math {
namespace {

using std::numbers::ln2;

/// Rescales a number that is too small or too large for its exponent field to be used.
constexpr int kRescaleBits = 64;

/// The bits of `number` in the dtype of `like`.
std::uint64_t bits_like(Value like, double number) {
  return ir::Scalar::of(number).astype(like.dtype).bits;
}

/// Whether x is outside [low, high), for positive bounds. NaN is.
Value is_outside(Value x, double low, double high) {
  return bits_of(x) - bits_like(x, low) >= bits_like(x, high) - bits_like(x, low);
}

double smallest_normal(Value x) { return std::ldexp(1.0, 1 - exponent_bias(x)); }

/// The bits of x, moved so that the exponent field steps at sqrt(2) rather than at 2.
Value centred_bits(Value x) {
  return bits_of(x) + (bits_like(x, 1) - bits_like(x, std::numbers::sqrt2 / 2));
}

/// Subtracting this from `exponent_field` gives the exponent.
double usual_origin(Value x) { return 1 / epsilon(x) + exponent_bias(x); }

/// 2^(mantissa bits) plus the field. Unlike a conversion, this is fast for f64 on AVX2 too.
Value exponent_field(Value x) {
  return from_bits(centred_bits(x) >> mantissa_bits(x) | bits_like(x, 1 / epsilon(x)));
}

/// `origin` where x is positive and finite, and else -log(x). An exponent that is taken from it is
/// log(x) there, and so is the whole result.
Value origin_or_special(Value x, Value origin) {
  return select((x > 0) & (x < kInfinity), origin,
                select(x == 0, kInfinity, select(x > 0, -x, kNan)));
}

struct Split {
  Value exponent, fraction;
};

Split split_normal(Value x, Term origin) {
  const Value mantissa = centred_bits(x) & (bits_like(x, smallest_normal(x)) - 1);
  return {exponent_field(x) - origin,
          from_bits(mantissa + bits_like(x, std::numbers::sqrt2 / 2)) - 1};
}

Split split(Value x) {
  const Value origin = constant_like(x, usual_origin(x));
  const Values normal = x.builder->if_else(
      rarely(any_lane(is_outside(x, smallest_normal(x), kInfinity))),
      [&] {
        const Value is_tiny = bits_of(x) < bits_like(x, smallest_normal(x));
        return Values{select(is_tiny, x * std::ldexp(1.0, kRescaleBits), x),
                      origin_or_special(x, select(is_tiny, origin + kRescaleBits, origin))};
      },
      [&] { return Values{x, origin}; });
  return split_normal(normal[0], normal[1]);
}

Value log1p_near_zero(Value f) {
  if (f.dtype == f32) return multiply_add(f * f, evaluate(kLog1pFit, f), f);
  // In f64, a division costs less than the terms that it saves: log1p(f) = 2 atanh(s), and
  // 2 s = f - s f.
  const Value s = f / (f + 2);
  const Value square = s * s;
  return multiply_add(s, multiply_add(square, evaluate(kAtanhFit, square), -f), f);
}

Value log_of(Split x) { return multiply_add(x.exponent, ln2, log1p_near_zero(x.fraction)); }

/// log1p(small), or log(2 x) where x is so large that this is as good and `small` may overflow.
Value log1p_or_log_of_twice(Value small, Value x) {
  const Value is_large = x > 4 / epsilon(x);
  return log1p(select(is_large, x, small)) + select(is_large, constant_like(x, ln2), 0);
}

}  // namespace

Value log(Value x) { return log_of(split(x)); }
Value log_of_normal(Value x) { return log_of(split_normal(x, usual_origin(x))); }

Extended extended_log(Value x) {
  const auto [n, f] = split(x);
  const Value s = f / (f + 2);
  const Value s_low = fma(-s, f, f - (s + s)) / (f + 2);
  const Extended square = exact_product(s, s);
  const Extended cube = multiply(square, {s, constant_like(x, 0)});
  const Extended cubic_term = multiply(cube, extended_constant(x, 2.0L / 3));
  const Value small_terms =
      multiply_add(cube.high * square.high, evaluate(kAtanhTailFit, square.high),
                   multiply_add(s_low, multiply_add(square.high, 2, 2), cubic_term.low));

  const Extended whole =
      multiply({n, constant_like(x, 0)}, extended_constant(x, std::numbers::ln2_v<long double>));
  const Extended linear = exact_sum(whole.high, s + s);
  const Extended cubic = exact_sum(linear.high, cubic_term.high);
  const Extended sum = exact_sum(cubic.high, small_terms + (whole.low + linear.low + cubic.low));
  const Value is_finite = abs(n) < kInfinity;
  return {select(is_finite, sum.high, n), select(is_finite, sum.low, 0)};
}

Value log2(Value x) {
  const auto [n, f] = split(x);
  return multiply_add(log1p_near_zero(f), std::numbers::log2e, n);
}

Value log10(Value x) {
  // The extra precision makes the logarithm of a power of ten a whole number.
  const Extended natural = extended_log(x);
  const Extended factor = extended_constant(x, std::numbers::log10e_v<long double>);
  const Extended product = multiply(natural, factor);
  return select(abs(natural.high) < kInfinity, product.high + product.low, natural.high);
}

Value log1p(Value x) {
  const double huge = std::ldexp(1.0, exponent_bias(x) - 2);
  const Value origin = constant_like(x, usual_origin(x));
  const Values moderate = x.builder->if_else(
      rarely(any_lane(is_outside(x + 1, smallest_normal(x), huge))),
      [&] {
        const Value is_huge = x >= huge;
        const Value scaled = select(is_huge, x * std::ldexp(1.0, -kRescaleBits), x);
        return Values{select((x > -1) & (x < kInfinity), scaled, 0),
                      origin_or_special(x + 1, select(is_huge, origin - kRescaleBits, origin))};
      },
      [&] { return Values{x, origin}; });
  // The sum 1 + x loses digits, so it gives only n. Then f = 2^-n x + (2^-n - 1) rounds once.
  const Value sum = moderate[0] + 1;
  const Value inverse_power =
      from_bits(2 * bits_like(x, 1) - (centred_bits(sum) & bits_like(x, kInfinity)));
  const Value f = multiply_add(moderate[0], inverse_power, inverse_power - 1);
  const Value result = log_of({exponent_field(sum) - moderate[1], f});
  // The result has the sign of x already, unless x is -0.
  return from_bits(bits_of(result) | (bits_of(x) & bits_like(x, -0.0)));
}

Value asinh(Value x) {
  const Value size = abs(x);
  const Value small = size + size * size / (sqrt(multiply_add(size, size, 1)) + 1);
  return flip_sign(log1p_or_log_of_twice(small, size), x);
}

Value acosh(Value x) {
  const Value excess = x - 1;
  return select(x < 1, kNan, log1p_or_log_of_twice(excess + sqrt(excess * (x + 1)), x));
}

Value atanh(Value x) {
  const Value size = abs(x);
  return flip_sign(0.5 * log1p((size + size) / (1 - size)), x);
}

}  // namespace weft::lowering::math
