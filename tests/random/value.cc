#include "tests/random/value.h"

#include <algorithm>
#include <cmath>

#include "weft/core/ops/internal.h"
#include "weft/ir/eval/evaluate.h"

namespace weft::testing {
namespace {

using detail::bind_one;

/// Below this, f16 has no full precision.
constexpr double kLeastNormal = 0x1p-14;
constexpr double kGreatestF16 = 65504;

bool is_representable(const Bounds& bounds, DType dtype) {
  return bounds.is_exact() && bounds.grain >= kLeastNormal &&
         bounds.limit / bounds.grain <= 2 / spacing(dtype) &&
         (dtype != f16 || bounds.limit <= kGreatestF16);
}

double evaluate_at(const ir::Op& op, std::vector<double> point) {
  const ir::Type scalar{f64, {}};
  std::vector<ir::View> operands;
  for (double& coordinate : point) operands.push_back({scalar, &coordinate});
  double value = 0;
  const ir::View result{scalar, &value};
  ir::evaluate(op, operands, {&result, 1});
  return value;
}

/// A grid over the intervals of the arguments, corners included.
std::vector<std::vector<double>> sample_points(const std::vector<Argument>& arguments) {
  std::vector<std::vector<double>> points = {{}};
  for (const auto& [value, centre] : arguments) {
    const double radius = value.bounds.limit - std::abs(centre);
    std::vector<std::vector<double>> longer;
    for (const std::vector<double>& point : points) {
      for (int step = -8; step <= 8; ++step) {
        longer.emplace_back(point).push_back(centre + radius * step / 8);
      }
    }
    points = std::move(longer);
  }
  return points;
}

}  // namespace

double spacing(DType dtype) {
  return std::ldexp(1.0, -detail::traits_of(is_inexact(dtype) ? dtype : f64).fraction_bits);
}

double power_of_two_above(double number) {
  return number <= 1 ? 1 : std::exp2(std::ceil(std::log2(number)));
}

Bounds either(const Bounds& a, const Bounds& b) {
  return {std::max(a.limit, b.limit), std::max(a.error, b.error), std::min(a.grain, b.grain)};
}

Bounds times(const Bounds& a, const Bounds& b) {
  return {a.limit * b.limit, a.limit * b.error + b.limit * a.error, a.grain * b.grain};
}

Bounds rounded(const Bounds& bounds, DType dtype, double units) {
  if (!is_inexact(dtype)) return {};
  // A part of a complex product is rounded three times.
  if (is_complex(dtype)) units *= 3;
  if (is_float(dtype) && is_representable(bounds, dtype)) return bounds;
  const double rounding = units * spacing(dtype) * std::max(bounds.limit, kLeastNormal);
  return {bounds.limit + rounding, bounds.error + rounding, 0};
}

Bounds summed(const Bounds& term, std::int64_t count, DType dtype, std::int64_t run) {
  const auto terms = static_cast<double>(count);
  return rounded({terms * term.limit, terms * term.error, term.grain}, dtype,
                 1 + static_cast<double>(std::min(count, run)) / 2);
}

Bounds multiplied(const Bounds& factor, std::int64_t count, DType dtype) {
  const auto factors = static_cast<double>(count);
  const double limit = std::pow(std::max(factor.limit, 1.0), factors);
  return rounded({limit, limit * factors * factor.error, 0}, dtype, factors + 1);
}

Value number(double value, DType dtype) {
  const Array literal = detail::scalar_of(value, dtype);
  if (!is_inexact(dtype)) return {literal};
  double grain = 1;
  while (std::fmod(value, grain) != 0) grain /= 2;
  return {literal, {std::abs(value), 0, grain}};
}

Value combine(const ir::Primitive& primitive, const Value& a, const Value& b) {
  const Array result = bind_one(primitive, {a.array, b.array});
  const Bounds &x = a.bounds, &y = b.bounds;
  if (&primitive == &ir::kMax || &primitive == &ir::kMin) return {result, either(x, y)};
  const Bounds sum{x.limit + y.limit, x.error + y.error, std::min(x.grain, y.grain)};
  return {result, rounded(&primitive == &ir::kMul ? times(x, y) : sum, a.dtype())};
}

Value scaled(const Value& x, double factor) {
  if (factor == 1) return x;
  const Bounds exact_factor{factor, 0, factor};
  return {x.array * factor, rounded(times(x.bounds, exact_factor), x.dtype())};
}

Value clipped(const Value& x, double limit) {
  return {clip(x.array, -limit, limit), {limit, x.bounds.error, std::min(x.bounds.grain, limit)}};
}

Value squeezed(const Value& x, double centre, double radius) {
  const Value narrow = scaled(x, 1 / power_of_two_above(x.bounds.limit / radius));
  return centre == 0 ? narrow : combine(ir::kAdd, narrow, number(centre, x.dtype()));
}

Value near_one(const Value& x, std::int64_t count) {
  return is_inexact(x.dtype()) ? squeezed(x, 1, 1 / static_cast<double>(count + 1)) : x;
}

Value converted(const Value& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  const Array result = bind_one(ir::kConvert({dtype}), {x.array});
  if (!is_inexact(dtype)) return {result};
  if (x.dtype() == bool_) return {result, {1, 0, 1}};
  if (!is_inexact(x.dtype()) && is_complex(dtype))
    return converted(converted(x, real_dtype(dtype)), dtype);
  if (!is_inexact(x.dtype())) return clipped({result}, 8);
  Bounds bounds = rounded(x.bounds, dtype);
  // Every implementation rounds one number alike.
  if (x.bounds.is_exact()) bounds.error = 0;
  return {result, bounds};
}

Value apply_smooth(const ir::Op& op, const std::vector<Argument>& arguments) {
  constexpr double kStep = 1e-6;
  // The samples may miss the greatest value and slope, though not by this factor.
  constexpr double kMargin = 1.25;
  Bounds bounds{0, 0, 0};
  for (const std::vector<double>& point : sample_points(arguments)) {
    const double value = evaluate_at(op, point);
    double error = 0;
    for (std::size_t i = 0; i < point.size(); ++i) {
      std::vector<double> nearby = point;
      nearby[i] += kStep;
      error += std::abs(evaluate_at(op, nearby) - value) / kStep * arguments[i].value.bounds.error;
    }
    bounds.limit = std::max(bounds.limit, kMargin * std::abs(value));
    bounds.error = std::max(bounds.error, kMargin * error);
  }
  detail::Arrays operands;
  for (const Argument& argument : arguments) operands.push_back(argument.value.array);
  const DType dtype = operands[0].dtype();
  // Each side is within 16 units of the truth, and near a zero of lgamma only in absolute terms.
  bounds.error += 32 * spacing(detail::accumulator_dtype(dtype)) * std::max(bounds.limit, 1.0);
  return {bind_one(op, operands), rounded(bounds, dtype)};
}

}  // namespace weft::testing
