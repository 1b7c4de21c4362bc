// The logarithm of the gamma function, and its derivatives.
#include <bit>
#include <cmath>
#include <numbers>

#include "weft/lowering/codegen/math/coefficients.h"
#include "weft/lowering/codegen/math/floats.h"
#include "weft/lowering/codegen/math/math.h"
#include "weft/lowering/codegen/math/zeta.h"

namespace weft::lowering::math {
namespace {

using std::numbers::pi;

/// The asymptotic series serve from here on.
constexpr double kLarge = 4.5;

/// For 0 <= x < kLarge, gamma(x) = gamma(2 + offset) product^power by the recurrence.
struct Recurrence {
  Value offset;
  /// A product of at most two factors, and its derivative.
  Value product, slope;
  /// 1 or -1.
  Value power;
};

Recurrence move_near_two(Value x) {
  const Value n = round_even(x);
  const Value first = select(n < 2, x, x - 1);
  const Value second = select(n < 2, x + 1, x - 2);
  const Value has_none = n == 2, has_two = abs(n - 2) == 2;
  return {.offset = x - n,
          .product = select(has_two, first * second, select(has_none, 1, first)),
          .slope = select(has_two, first + second, cast(~has_none, x.dtype)),
          .power = select(n < 2, constant_like(x, -1), 1)};
}

/// lgamma(x) + addend for x >= 0. The leading terms are added before anything is rounded, because
/// they may cancel.
Value lgamma_plus(Value x, Extended addend) {
  const Value is_large = x >= kLarge;
  const Recurrence near = move_near_two(x);
  const Extended logarithm = extended_log(select(is_large, x, near.product));
  const Value inverse = 1 / x;
  const Value stirling =
      multiply_add(inverse, evaluate(kStirlingFit, inverse * inverse), (std::log(2 * pi) - 1) / 2);
  const Value rest = select(is_large, stirling, near.offset * evaluate(kLgammaFit, near.offset));
  const Value factor = select(is_large, x - 0.5, near.power);
  const Value leading = fma(factor, logarithm.high - cast(is_large, x.dtype), addend.high);
  return leading + (multiply_add(factor, logarithm.low, addend.low) + rest);
}

Value digamma_of_positive(Value x) {
  const Recurrence near = move_near_two(x);
  const Value small =
      multiply_add(near.power, near.slope / near.product, evaluate(kDigammaFit, near.offset));
  const Value inverse = 1 / x;
  const Value tail = multiply_add(inverse, evaluate(kDigammaTailFit, inverse * inverse), 0.5);
  return select(x >= kLarge, multiply_add(-inverse, tail, log(x)), small);
}

/// `terms()` in the lanes where `applies` holds, and zeros elsewhere. It is computed only if
/// needed.
Values terms_where(Value applies, const Values& zeros, const std::function<Values()>& terms) {
  const auto masked = [&] {
    Values values = terms();
    for (Value& value : values) value = select(applies, value, 0);
    return values;
  };
  return applies.builder->if_else(any_lane(applies), masked, [&] { return zeros; });
}

Value digamma(Value x) {
  // digamma(x) = digamma(1 - x) - pi cot(pi x).
  const Value is_negative = x < 0;
  const Values reflection = terms_where(is_negative, {constant_like(x, 0)}, [&] {
    const auto [sine, cosine] = sin_cos_pi(x - round_even(x));
    return Values{pi * cosine / sine};
  });
  return digamma_of_positive(select(is_negative, 1 - x, x)) - reflection[0];
}

Value whole_power(Value x, std::uint64_t exponent) {
  Value power = x;
  for (int bit = static_cast<int>(std::bit_width(exponent)) - 2; bit >= 0; --bit) {
    power = power * power;
    if ((exponent >> bit & 1) != 0) power = power * x;
  }
  return power;
}

/// The sum of n! / (x + k)^(n + 1) over all k >= 0, for x > 0 in f64.
Value scaled_zeta(std::int64_t n, Value x) {
  const ZetaSeries series(n);
  Builder& builder = *x.builder;
  const Value far = x + series.direct_terms;
  const Value inverse = 1 / far;
  const Value bracket =
      multiply_add(inverse, multiply_add(inverse, evaluate(series.tail, inverse * inverse), 0.5),
                   1 / static_cast<double>(n));
  const Value tail = whole_power(series.root / far, n) * (series.root * bracket);
  const auto add_term = [&](Value step, const Values& sum) {
    const Value shifted = x + cast(series.direct_terms - 1 - step, f64);
    return Values{sum[0] + whole_power(series.root / shifted, n + 1)};
  };
  return series.correction * builder.for_loop(builder.index(0), builder.index(series.direct_terms),
                                              builder.index(1), {tail}, add_term)[0];
}

Value higher_polygamma(std::int64_t order, Value x) {
  // For a negative x, the terms right of 0 are a whole series, and those left of it are the
  // difference of two.
  const Value is_negative = x < 0;
  const Values left = terms_where(is_negative, {constant_like(x, 0)}, [&] {
    return Values{scaled_zeta(order, ceil(x) - x) - scaled_zeta(order, 1 - x)};
  });
  const Value right = scaled_zeta(order, select(is_negative, x - floor(x), x));
  return order % 2 == 1 ? right + left[0] : -(right - left[0]);
}

}  // namespace

ZetaSeries::ZetaSeries(std::int64_t n) : direct_terms(12 + n / 2) {
  constexpr double kBernoulli[] = {1.0 / 6,       -1.0 / 30,      1.0 / 42, -1.0 / 30,
                                   5.0 / 66,      -691.0 / 2730,  7.0 / 6,  -3617.0 / 510,
                                   43867.0 / 798, -174611.0 / 330};
  long double factorial = 1;
  for (std::int64_t factor = 2; factor <= n; ++factor) factorial *= factor;
  root = static_cast<double>(std::pow(factorial, 1.0L / (n + 1)));
  correction = static_cast<double>(factorial / std::pow<long double>(root, n + 1));
  double ratio = static_cast<double>(n + 1) / 2;
  for (int j = 0; j < std::ssize(kBernoulli); ++j) {
    tail.for_f64[j] = kBernoulli[j] * ratio;
    ratio *= static_cast<double>((n + 2 * j + 2) * (n + 2 * j + 3)) / ((2 * j + 3) * (2 * j + 4));
  }
}

Value lgamma(Value x) {
  // lgamma(x) = -lgamma(-x) - log|x sin(pi x) / pi|. Very near 0, it is -log|x| on both sides.
  const Value is_negative = x < -epsilon(x);
  const Value zero = constant_like(x, 0);
  const Values reflection = terms_where(is_negative, {zero, zero}, [&] {
    const Extended logarithm = extended_log(abs(x * sin_cos_pi(x - round_even(x)).sine / pi));
    return Values{logarithm.high, logarithm.low};
  });
  const Value sum = lgamma_plus(abs(x), {reflection[0], reflection[1]});
  return select(abs(x) == kInfinity, kInfinity, select(is_negative, -sum, sum));
}

Value polygamma(std::int64_t order, Value x) {
  const Value value =
      order == 0 ? digamma(x) : cast(higher_polygamma(order, cast(x, f64)), x.dtype);
  const Value is_pole = (x <= 0) & (x - floor(x) == 0);
  return select(is_pole, order % 2 == 1 ? kInfinity : kNan, value);
}

}  // namespace weft::lowering::math
