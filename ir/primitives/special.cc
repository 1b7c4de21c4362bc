#include "weft/ir/primitives/special.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

namespace weft::ir {
namespace {

using Extended = long double;

constexpr Extended kPi = std::numbers::pi_v<Extended>;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// Winitzki's approximation of erfinv on [0, 1), good to two or three digits.
double erfinv_guess(double x) {
  constexpr double kFit = 0.147;
  const double log_term = std::log1p(-x) + std::log1p(x);
  const double middle = 2 / (std::numbers::pi * kFit) + log_term / 2;
  return std::sqrt(std::fmax(0, std::sqrt(middle * middle - log_term / kFit) - middle));
}

Extended power(Extended base, std::int64_t exponent) {
  Extended result = 1;
  for (; exponent > 0; exponent /= 2, base *= base) {
    if (exponent % 2 == 1) result *= base;
  }
  return result;
}

/// The terms of the Euler-Maclaurin series for polygamma that have Bernoulli numbers in them,
/// divided by order! / x^order.
Extended bernoulli_terms(std::int64_t order, Extended x) {
  constexpr Extended kBernoulli[] = {1.0L / 6,       -1.0L / 30,      1.0L / 42, -1.0L / 30,
                                     5.0L / 66,      -691.0L / 2730,  7.0L / 6,  -3617.0L / 510,
                                     43867.0L / 798, -174611.0L / 330};
  const auto n = static_cast<Extended>(order);
  Extended sum = 0, factor = (n + 1) / (2 * x * x), index = 2;
  for (const Extended bernoulli : kBernoulli) {
    sum += bernoulli * factor;
    factor *= (n + index) * (n + index + 1) / ((index + 1) * (index + 2) * x * x);
    index += 2;
  }
  return sum;
}

Extended polygamma_of_positive(std::int64_t order, Extended x) {
  // The recurrence moves x to where ten terms of the series are enough.
  const auto n = static_cast<Extended>(order);
  Extended sum = 0;
  for (; x < 20 + 2 * n; x += 1) sum += power(1 / x, order + 1);
  const Extended leading = order == 0 ? -std::log(x) : 1 / n;
  sum += (leading + 1 / (2 * x) + bernoulli_terms(order, x)) * power(1 / x, order);
  for (std::int64_t factor = 2; factor <= order; ++factor) sum *= static_cast<Extended>(factor);
  return order % 2 == 0 ? -sum : sum;
}

/// cot(pi x), reduced exactly so that it keeps its digits near its zeros and poles.
Extended cot_pi(double x) {
  const Extended reduced = x - std::nearbyint(x), size = std::fabs(reduced);
  return std::copysign(size > 0.25L ? std::tan(kPi * (0.5L - size)) : 1 / std::tan(kPi * size),
                       reduced);
}

/// A derivative of the cotangent where its value is `cot`. As cot' = -(1 + cot^2), each is a
/// polynomial in that value.
Extended cot_derivative(std::int64_t order, Extended cot) {
  std::vector<Extended> coefficients = {0, 1};
  for (std::int64_t step = 0; step < order; ++step) {
    std::vector<Extended> next(coefficients.size() + 1);
    for (std::size_t degree = 1; degree < coefficients.size(); ++degree) {
      const Extended term = static_cast<Extended>(degree) * coefficients[degree];
      next[degree - 1] -= term;
      next[degree + 1] -= term;
    }
    coefficients = std::move(next);
  }
  Extended value = 0;
  for (std::size_t degree = coefficients.size(); degree-- > 0;) {
    value = value * cot + coefficients[degree];
  }
  return value;
}

}  // namespace

double erfinv(double x) {
  const double size = std::fabs(x);
  if (size == 1) return x * kInfinity;
  if (!(size < 1)) return kNan;
  // Each step of Halley's method triples the digits. Near 1, only erfc still has any.
  Extended y = erfinv_guess(size);
  for (int step = 0; step < 3; ++step) {
    const Extended residual = size < 0.5 ? std::erf(y) - size : (1 - size) - std::erfc(y);
    const Extended slope = 2 * std::numbers::inv_sqrtpi_v<Extended> * std::exp(-y * y);
    y -= residual / (slope + y * residual);
  }
  return std::copysign(static_cast<double>(y), x);
}

double polygamma(std::int64_t order, double x) {
  if (std::isnan(x) || x == -kInfinity) return kNan;
  if (x > 0) return static_cast<double>(polygamma_of_positive(order, x));
  if (x == std::floor(x)) return order % 2 == 1 ? kInfinity : kNan;
  // The reflection formula psi(x) = psi(1 - x) - pi cot(pi x), differentiated `order` times.
  const Extended mirrored = polygamma_of_positive(order, 1.0L - x);
  return static_cast<double>((order % 2 == 0 ? mirrored : -mirrored) -
                             power(kPi, order + 1) * cot_derivative(order, cot_pi(x)));
}

}  // namespace weft::ir
