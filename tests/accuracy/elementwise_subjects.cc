// Functions of numbers. The references are glibc's long double functions, and calculus.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "tests/accuracy/subjects.h"

namespace weft::testing {
namespace {

constexpr Real kPi = std::numbers::pi_v<Real>, kLn2 = std::numbers::ln2_v<Real>;
const Real kSlopeOfErf = 2 / sqrtl(kPi);

Real logistic(Real x) { return 1 / (1 + expl(-x)); }
Real softplus(Real x) { return std::max(x, 0.L) + log1pl(expl(-fabsl(x))); }

Exact gated(Real x, Real gate, Real slope_of_gate) { return {x * gate, gate + x * slope_of_gate}; }

Exact gelu_with_tanh(Real x) {
  const Real scale = 2 * sqrtl(2 / kPi), u = scale * (x + 0.044715L * x * x * x);
  return gated(x, logistic(u), logistic(u) * logistic(-u) * scale * (1 + 3 * 0.044715L * x * x));
}

Exact inverse_of_erf(Real y) {
  if (!(fabsl(y) < 1)) return {fabsl(y) == 1 ? y * INFINITY : NAN};
  // Newton's method climbs a concave function from below.
  Real x = 0;
  for (int step = 0; step < 60; ++step) {
    const Real missing = fabsl(y) < 0.5 ? fabsl(y) - erfl(x) : erfcl(x) - (1 - fabsl(y));
    x += missing / (kSlopeOfErf * expl(-x * x));
  }
  return {copysignl(x, y), expl(x * x) / kSlopeOfErf};
}

/// For positive numbers: the recurrence up to 40, and Stirling's series from there.
Exact digamma_of(Real start) {
  Dual x(start, 1), total;
  for (; x < 40; x = x + 1) total = total - 1 / x;
  const Dual u = 1 / (x * x);
  total = total + log(x) - 0.5L / x -
          u * (1 / 12.L - u * (1 / 120.L - u * (1 / 252.L - u * (1 / 240.L - u / 132))));
  return {total.value, total.slope};
}

Real sign_of(Real x) { return x < 0 ? -1 : 1; }
Exact integer_power(Real x, int n) { return {powl(x, n), n * powl(x, n - 1)}; }

Exact choice(bool takes_x, Real x, Real y) {
  if (x == y) return {x, 0.5, 0.5};
  return takes_x ? Exact{x, 1, 0} : Exact{y, 0, 1};
}

Real floored_rest(Real x, Real y) {
  const Real rest = fmodl(x, y);
  return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

Exact rest_of(Real x, Real y, Real rest) { return {rest, 1, roundl((rest - x) / y)}; }

}  // namespace

/// A subject from an expression in the arrays x and y, and one or more in the numbers x and y.
#define JUDGED(judged, name, function, ...)                                                  \
  ElementwiseSubject {                                                                       \
    name, []([[maybe_unused]] Array x, [[maybe_unused]] Array y) { return function; },       \
        []([[maybe_unused]] Real x, [[maybe_unused]] Real y) { return Exact{__VA_ARGS__}; }, \
        judged                                                                               \
  }
#define SHARP(...) JUDGED(Judged::kByResult, __VA_ARGS__)
#define SENSITIVE(...) JUDGED(Judged::kByArguments, __VA_ARGS__)

std::vector<ElementwiseSubject> elementwise_subjects() {
  return {
      SHARP("add", x + y, x + y, 1, 1),
      SHARP("subtract", x - y, x - y, 1, -1),
      SHARP("multiply", x * y, x * y, y, x),
      SHARP("divide", x / y, x / y, 1 / y, -x / y / y),
      SHARP("floor_divide", floor_divide(x, y), roundl((x - floored_rest(x, y)) / y)),
      SHARP("remainder", x % y, rest_of(x, y, floored_rest(x, y))),
      SHARP("fmod", fmod(x, y), rest_of(x, y, fmodl(x, y))),
      SENSITIVE("pow", pow(abs(x), y), powl(fabsl(x), y), y * powl(fabsl(x), y) / x,
                powl(fabsl(x), y) * logl(fabsl(x))),
      SHARP("power 3", power(x, 3), integer_power(x, 3)),
      SHARP("power minus 2", power(x, -2), integer_power(x, -2)),
      SHARP("power minus 7", power(x, -7), integer_power(x, -7)),
      SHARP("negative", -x, -x, -1),
      SHARP("square", square(x), integer_power(x, 2)),
      SHARP("reciprocal", reciprocal(x), integer_power(x, -1)),
      SHARP("abs", abs(x), fabsl(x), sign_of(x)),
      SHARP("sign", sign(x), sign_of(x)),
      SHARP("copysign", copysign(x, y), copysignl(x, y), sign_of(x) * sign_of(y)),
      SHARP("maximum", maximum(x, y), choice(x > y, x, y)),
      SHARP("minimum", minimum(x, y), choice(x < y, x, y)),
      SHARP("clip", clip(x, y, none), choice(x > y, x, y)),
      SHARP("nan_to_num", nan_to_num(x), x, 1),
      SHARP("floor", floor(x), floorl(x)),
      SHARP("ceil", ceil(x), ceill(x)),
      SHARP("trunc", trunc(x), truncl(x)),
      SHARP("round", round(x), nearbyintl(x)),

      SHARP("sqrt", sqrt(x), sqrtl(x), 0.5L / sqrtl(x)),
      SHARP("rsqrt", rsqrt(x), 1 / sqrtl(x), -0.5L / sqrtl(x) / x),
      SHARP("cbrt", cbrt(x), cbrtl(x), cbrtl(x) / x / 3),
      SHARP("hypot", hypot(x, y), hypotl(x, y), x / hypotl(x, y), y / hypotl(x, y)),
      SHARP("exp", exp(x), expl(x), expl(x)),
      SHARP("exp2", exp2(x), exp2l(x), exp2l(x) * kLn2),
      SHARP("expm1", expm1(x), expm1l(x), expl(x)),
      SHARP("log", log(x), logl(x), 1 / x),
      SHARP("log2", log2(x), log2l(x), 1 / (x * kLn2)),
      SHARP("log10", log10(x), log10l(x), 1 / (x * logl(10))),
      SHARP("log1p", log1p(x), log1pl(x), 1 / (1 + x)),
      SENSITIVE("logaddexp", logaddexp(x, y), std::max(x, y) + softplus(-fabsl(x - y)),
                logistic(x - y), logistic(y - x)),

      SHARP("sin", sin(x), sinl(x), cosl(x)),
      SHARP("cos", cos(x), cosl(x), -sinl(x)),
      SHARP("tan", tan(x), tanl(x), powl(cosl(x), -2)),
      SHARP("asin", asin(x), asinl(x), 1 / sqrtl((1 - x) * (1 + x))),
      SHARP("acos", acos(x), acosl(x), -1 / sqrtl((1 - x) * (1 + x))),
      SHARP("atan", atan(x), atanl(x), 1 / (1 + x * x)),
      SHARP("atan2", atan2(x, y), atan2l(x, y), y / (x * x + y * y), -x / (x * x + y * y)),
      SHARP("sinh", sinh(x), sinhl(x), coshl(x)),
      SHARP("cosh", cosh(x), coshl(x), sinhl(x)),
      SHARP("tanh", tanh(x), tanhl(x), powl(coshl(x), -2)),
      SHARP("asinh", asinh(x), asinhl(x), 1 / sqrtl(x * x + 1)),
      SHARP("acosh", acosh(x), acoshl(x), 1 / sqrtl((x - 1) * (x + 1))),
      SHARP("atanh", atanh(x), atanhl(x), 1 / ((1 - x) * (1 + x))),

      SENSITIVE("erf", erf(x), erfl(x), kSlopeOfErf * expl(-x * x)),
      SENSITIVE("erfc", erfc(x), erfcl(x), -kSlopeOfErf * expl(-x * x)),
      SENSITIVE("erfinv", erfinv(x), inverse_of_erf(x)),
      SENSITIVE("lgamma", lgamma(abs(x)), lgammal(fabsl(x)),
                sign_of(x) * digamma_of(fabsl(x)).value),
      SENSITIVE("digamma", digamma(abs(x)), digamma_of(fabsl(x)).value,
                sign_of(x) * digamma_of(fabsl(x)).by_x),

      SHARP("relu", nn::relu(x), std::max(x, 0.L), x > 0 ? 1.L : 0),
      SHARP("leaky_relu", nn::leaky_relu(x), x > 0 ? x : x / 100, x > 0 ? 1 : 0.01L),
      SHARP("elu", nn::elu(x), x > 0 ? x : expm1l(x), x > 0 ? 1 : expl(x)),
      SHARP("sigmoid", nn::sigmoid(x), logistic(x), logistic(x) * logistic(-x)),
      SHARP("softplus", nn::softplus(x), softplus(x), logistic(x)),
      SHARP("log_sigmoid", nn::log_sigmoid(x), -softplus(-x), logistic(-x)),
      SENSITIVE("silu", nn::silu(x), gated(x, logistic(x), logistic(x) * logistic(-x))),
      SENSITIVE("gelu", nn::gelu(x), gelu_with_tanh(x)),
      SENSITIVE("gelu exact", nn::gelu(x, {.approximate = false}),
                gated(x, erfcl(-x / sqrtl(2)) / 2, expl(-x * x / 2) / sqrtl(2 * kPi))),
  };
}

}  // namespace weft::testing
