#include "weft/lowering/stablehlo/special_functions.h"

#include <cmath>
#include <numbers>

#include "weft/lowering/codegen/math/coefficients.h"
#include "weft/lowering/codegen/math/zeta.h"
#include "weft/lowering/passes/float_formulas.h"
#include "weft/lowering/passes/matrix_formulas.h"

namespace weft::lowering::stablehlo {
namespace {

using std::numbers::pi;

Symbol exp(Symbol x) { return x.apply(ir::kExp); }
Symbol log(Symbol x) { return x.apply(ir::kLog); }
Symbol inverse_of(Symbol x) { return x.constant(1) / x; }

Symbol horner(const auto& coefficients, Symbol x) {
  std::size_t degree = coefficients.size() - 1;
  while (coefficients[degree] == 0) --degree;
  Symbol sum = x.constant(coefficients[degree]);
  while (degree-- > 0) sum = sum * x + coefficients[degree];
  return sum;
}

Symbol fit(const math::Polynomial& polynomial, Symbol x) {
  return x.type().dtype == f32 ? horner(polynomial.for_f32, x) : horner(polynomial.for_f64, x);
}

Symbol erf_near_zero(Symbol x) { return x * fit(math::kErfFit, x * x) + x; }

/// exp(-x^2), for x up to 28. The square of the leading part is exact.
Symbol gaussian(Symbol x) {
  const Symbol leading = (x * 256).apply(ir::kFloor) / 256;
  return exp(-leading * leading) * exp((leading - x) * (leading + x));
}

/// The asymptotic series serve from here on.
constexpr double kLarge = 4.5;

/// Below that, gamma(x) = gamma(2 + offset) (first second)^power. A factor that is not needed is 1.
struct NearTwo {
  explicit NearTwo(Symbol x)
      : n(x.apply(ir::kRound)),
        offset(x - n),
        has_first(!n.equals(2)),
        has_second(abs(n - 2).equals(2)),
        first(number_if(!has_first, 1, choice(n < 2, x, x - 1))),
        second(number_if(!has_second, 1, choice(n < 2, x + 1, x - 2))),
        power(number_if(n < 2, -1, x.constant(1))) {}

  Symbol n, offset, has_first, has_second, first, second, power;
};

Symbol lgamma_of_positive(Symbol x) {
  const NearTwo near(x);
  const Symbol small =
      near.power * log(near.first * near.second) + near.offset * fit(math::kLgammaFit, near.offset);
  const Symbol inverse = inverse_of(x);
  const Symbol series =
      inverse * fit(math::kStirlingFit, inverse * inverse) + (std::log(2 * pi) - 1) / 2;
  return choice(x < kLarge, small, (x - 0.5) * (log(x) - 1) + series);
}

Symbol digamma_of_positive(Symbol x) {
  const NearTwo near(x);
  const DType dtype = x.type().dtype;
  const Symbol steps =
      near.has_first.astype(dtype) / near.first + near.has_second.astype(dtype) / near.second;
  const Symbol inverse = inverse_of(x);
  const Symbol tail = inverse * fit(math::kDigammaTailFit, inverse * inverse) + 0.5;
  return choice(x < kLarge, near.power * steps + fit(math::kDigammaFit, near.offset),
                log(x) - inverse * tail);
}

/// pi times the distance from the nearest integer, which is exact.
Symbol reduced_angle(Symbol x) { return (x - x.apply(ir::kRound)) * pi; }

/// digamma(x) = digamma(1 - x) - pi cot(pi x).
Symbol digamma(Symbol x) {
  const Symbol value = digamma_of_positive(choice(x < 0, -x + 1, x));
  return choice(x < 0, value - x.constant(pi) / reduced_angle(x).apply(ir::kTan), value);
}

Symbol whole_power(Symbol x, std::int64_t exponent) {
  if (exponent == 1) return x;
  const Symbol root = whole_power(x, exponent / 2);
  return exponent % 2 == 0 ? root * root : root * root * x;
}

/// The sum of n! / (x + k)^(n + 1) over all k >= 0, for x > 0.
Symbol scaled_zeta(std::int64_t n, Symbol x) {
  const math::ZetaSeries series(n);
  const Symbol root = x.constant(series.root), far = x + static_cast<double>(series.direct_terms);
  const Symbol inverse = inverse_of(far);
  const Symbol bracket =
      inverse * (inverse * horner(series.tail.for_f64, inverse * inverse) + 0.5) +
      1 / static_cast<double>(n);
  const auto [dtype, shape] = x.type();
  const Symbol k{x.rewriter, x.rewriter->add(ir::kIota({dtype, {series.direct_terms, 1}, 0}), {})};
  const Symbol terms = whole_power(root / (x.reshape({x.type().size()}) + k), n + 1);
  const Symbol direct = terms.apply(ir::kReduceSum({{0}})).reshape(shape);
  return (whole_power(root / far, n) * (bracket * root) + direct) * series.correction;
}

/// For a negative x, the terms right of 0 are a whole series, and those left of it are the
/// difference of two.
Symbol higher_polygamma(std::int64_t order, Symbol x) {
  const Symbol left =
      choice(x < 0, scaled_zeta(order, x.apply(ir::kCeil) - x) - scaled_zeta(order, -x + 1),
             x.constant(0));
  const Symbol right = scaled_zeta(order, choice(x < 0, x - x.apply(ir::kFloor), x));
  return order % 2 == 1 ? right + left : -(right - left);
}

}  // namespace

Symbol erf(Symbol x) {
  const Symbol size = abs(x), excess = (size - 1).apply(ir::kMin, by_dtype(x, 3, 5));
  return choice(size < 1, erf_near_zero(x), copysign(-exp(fit(math::kLogErfcFit, excess)) + 1, x));
}

Symbol erfc(Symbol x) {
  const Symbol size = abs(x).apply(ir::kMin, by_dtype(x, 10.5, 28));
  const Symbol tail =
      gaussian(size) * (fit(math::kScaledErfcFit, (size - 3) / (size + 3)) / (size * 2 + 1));
  return choice(size < 0.5, -erf_near_zero(x) + 1, choice(x < 0, -tail + 2, tail));
}

Symbol erfinv(Symbol x) {
  const Symbol gap = (-x + 1) * (x + 1), w = -log(gap);
  const Symbol tail = fit(math::kErfinvTailFit, w.apply(ir::kSqrt) - 3.5);
  return x * number_if(gap.equals(0), INFINITY,
                       choice(w > 6.25, tail, fit(math::kErfinvCentreFit, w - 3)));
}

// lgamma(x) = -lgamma(-x) - log|x sin(pi x) / pi|. Very near 0, it is -log|x| on both sides.
Symbol lgamma(Symbol x) {
  const Symbol value = lgamma_of_positive(abs(x));
  const Symbol reflected = -(value + log(abs(x * reduced_angle(x).apply(ir::kSin) / pi)));
  const Symbol is_pole = (x <= 0) & x.equals(x.apply(ir::kFloor));
  return number_if(is_pole | is_infinite(x), INFINITY,
                   choice(x < -epsilon_of(x), reflected, value));
}

Symbol polygamma(std::int64_t order, Symbol x) {
  const Symbol is_pole = (x <= 0) & (x - x.apply(ir::kFloor)).equals(0);
  return number_if(is_pole, order % 2 == 1 ? INFINITY : NAN,
                   order == 0 ? digamma(x) : higher_polygamma(order, x));
}

}  // namespace weft::lowering::stablehlo
