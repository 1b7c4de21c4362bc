// The error of the vector math against `long double`. It prints docs/compiled-math.md's table.
// WEFT_ACCURACY_SAMPLES sets the number of arguments for each function and dtype.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <numbers>
#include <random>

#include <fmt/base.h>
#include <gtest/gtest.h>

#include "tests/lowering/kernels.h"
#include "weft/ir/eval/evaluate.h"
#include "weft/ir/primitives.h"
#include "weft/ir/primitives/special.h"
#include "weft/lowering/codegen/elementwise.h"
#include "weft/lowering/codegen/math/math.h"
#include "weft/weft.h"

namespace weft::lowering {
namespace {

using Wide = long double;
constexpr int kLanes = 8;

struct Case {
  const char* name;
  std::function<Value(Value, Value)> emit;
  std::function<Wide(Wide, Wide)> exact;
  double bound;
  /// Where the function has its features. Half of the arguments are from here.
  double low, high;
  /// Errors are measured in ULPs of this number wherever the result is smaller.
  std::function<Wide(Wide, Wide)> floor = [](Wide, Wide) { return 0.0L; };
  /// Whether the result is a sum, of which a subnormal term may be flushed.
  bool flushes_terms = false;
};

void PrintTo(const Case& function, std::ostream* out) { *out << function.name; }

Case unary(const char* name, const std::function<Value(Value)>& emit,
           const std::function<Wide(Wide)>& exact, double bound, double low, double high) {
  return {name,
          [=](Value x, Value) { return emit(x); },
          [=](Wide x, Wide) { return exact(x); },
          bound,
          low,
          high};
}

Case with_floor(Case function, Wide (*floor)(Wide)) {
  function.floor = [floor](Wide x, Wide) { return floor(x); };
  return function;
}

/// The code of an operation that is composed from several primitives.
std::function<Value(Value, Value)> composed(Array (*operation)(Operand, Operand)) {
  return [operation](Value x, Value y) {
    const ir::Program program = make_ir(operation)(zeros({}, x.dtype), zeros({}, x.dtype));
    std::vector<Value> values(program.var_count());
    values[program.inputs()[0]] = x;
    values[program.inputs()[1]] = y;
    for (const ir::Equation& equation : program.equations()) {
      std::vector<Value> operands;
      for (const ir::Var input : equation.inputs) operands.push_back(values[input]);
      values[equation.outputs[0]] = equation.op.is(ir::kConstant)
                                        ? x.builder->constant(equation.op.as<ir::Constant>().value)
                                        : emit_elementwise(equation.op, operands);
    }
    return values[program.outputs()[0]];
  };
}

Wide exact_logaddexp(Wide x, Wide y) {
  if (std::isnan(x) || std::isnan(y)) return x + y;
  return std::max(x, y) + log1pl(x == y ? 1 : expl(-std::abs(x - y)));
}

/// A negative operand and the positive logarithm that is added to it can cancel.
Wide greater_if_negative(Wide x, Wide y) { return std::max(-std::max(x, y), 0.0L); }

template <int kOrder>
Case polygamma(const char* name, double bound = 16) {
  return unary(
      name, [](Value x) { return math::polygamma(kOrder, x); },
      [](Wide x) { return ir::polygamma(kOrder, static_cast<double>(x)); }, bound, -12, 20);
}

/// An even order has a zero near each negative half-integer, where two terms of this size cancel.
template <int kOrder>
Wide cancelling_terms(Wide x) {
  return x < 0 ? std::abs(ir::polygamma(kOrder, 0.5)) : 0;
}

std::vector<Case> cases() {
  return {
      unary("exp", math::exp, expl, 4, -110, 110),
      unary("exp2", math::exp2, exp2l, 16, -160, 160),
      unary("expm1", math::expm1, expm1l, 4, -20, 20),
      unary(
          "logistic", math::logistic, [](Wide x) { return 1 / (1 + expl(-x)); }, 16, -110, 20),
      unary("sinh", math::sinh, sinhl, 16, -10, 10),
      unary("cosh", math::cosh, coshl, 16, -10, 10),
      unary("tanh", math::tanh, tanhl, 4, -10, 10),
      unary("log", math::log, logl, 4, 0, 4),
      unary("log2", math::log2, log2l, 16, 0, 4),
      unary("log10", math::log10, log10l, 16, 0, 4),
      unary("log1p", math::log1p, log1pl, 4, -1, 3),
      unary("asinh", math::asinh, asinhl, 16, -4, 4),
      unary("acosh", math::acosh, acoshl, 16, 1, 4),
      unary("atanh", math::atanh, atanhl, 16, -1, 1),
      unary("sin", math::sin, sinl, 4, -100, 100),
      unary("cos", math::cos, cosl, 4, -100, 100),
      unary("tan", math::tan, tanl, 16, -100, 100),
      unary("asin", math::asin, asinl, 16, -1, 1),
      unary("acos", math::acos, acosl, 16, -1, 1),
      unary("atan", math::atan, atanl, 16, -4, 4),
      {"atan2", math::atan2, atan2l, 16, -4, 4},
      unary("sqrt", sqrt, sqrtl, 0.501, 0, 4),
      unary("cbrt", math::cbrt, cbrtl, 16, -30, 30),
      {"pow", math::pow, powl, 16, -160, 160},
      {"hypot", math::hypot, hypotl, 16, -4, 4},
      {"fmod", math::fmod, fmodl, 0, -100, 100},
      {"rsqrt", composed([](Operand x, Operand) { return weft::rsqrt(x); }),
       [](Wide x, Wide) { return 1 / sqrtl(x); }, 16, 0, 100},
      {"pow16", composed([](Operand x, Operand) { return weft::pow(x, 16); }),
       [](Wide x, Wide) { return powl(x, 16); }, 16, -4, 4},
      {"logaddexp", composed(weft::logaddexp), exact_logaddexp, 16, -40, 1, greater_if_negative,
       true},
      unary("erf", math::erf, erfl, 4, -6, 6),
      unary("erfc", math::erfc, erfcl, 16, -6, 28),
      unary(
          "erfinv", math::erfinv, [](Wide x) { return ir::erfinv(static_cast<double>(x)); }, 16, -1,
          1),
      with_floor(unary("lgamma", math::lgamma, lgammal, 16, -20, 20),
                 [](Wide x) { return x < -2 ? 1.0L : 0.0L; }),
      with_floor(polygamma<0>("digamma"), [](Wide x) { return x < -2 ? logl(1 - x) : 1; }),
      polygamma<1>("polygamma1"),
      with_floor(polygamma<2>("polygamma2"), cancelling_terms<2>),
      polygamma<3>("polygamma3"),
      with_floor(polygamma<4>("polygamma4"), cancelling_terms<4>),
      polygamma<15>("polygamma15", 48),
  };
}

/// Zeros, poles, the ends of ranges, and the places where a function changes its method.
template <class T>
std::vector<T> landmarks() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> points = {0, 0.25, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 8, 0x1p17, 0x1p40};
  for (const T limit : {Limits::denorm_min(), Limits::min(), Limits::epsilon(), Limits::max()}) {
    points.insert(points.end(), {limit, 1 / limit, std::log(limit), std::log2(limit)});
  }
  points.insert(points.end(), {std::log(Limits::max()) + std::numbers::ln2_v<T>,
                               std::numbers::pi_v<T> / 2, std::numbers::pi_v<T>});
  // The f32 and the f64 that are nearest to a multiple of pi / 2.
  points.insert(points.end(), {T(0x1.f37c8ap95), static_cast<T>(6381956970095103 * 0x1p797)});
  points.insert(points.end(), {Limits::infinity(), Limits::quiet_NaN()});
  for (std::size_t i = points.size(); i-- > 0;) points.push_back(-points[i]);
  return points;
}

template <class T>
T random_argument(const Case& function, const std::vector<T>& points, std::mt19937_64& random) {
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  const double uniform = std::uniform_real_distribution(function.low, function.high)(random);
  const auto nudge = [&](T x, int bits) {
    return std::bit_cast<T>(
        static_cast<Bits>(std::bit_cast<Bits>(x) + random() % (2ULL << bits) - (1ULL << bits)));
  };
  const int digits = std::numeric_limits<T>::digits;
  T x = 0;
  switch (random() % 8) {
    case 0:
    case 1:
      x = std::bit_cast<T>(static_cast<Bits>(random()));
      break;
    case 2:
      x = nudge(points[random() % points.size()], static_cast<int>(random() % digits));
      break;
    case 3:
      x = nudge(static_cast<T>((random() >> (random() % 44 + 20)) * std::numbers::pi_v<Wide> / 2),
                1);
      break;
    case 4:
    case 5:
      x = static_cast<T>(std::ldexp(uniform, -static_cast<int>(random() % 8)));
      break;
    default:
      x = static_cast<T>(uniform);
  }
  return std::isnan(x) ? std::numeric_limits<T>::quiet_NaN() : x;  // C's pow heeds signalling ones.
}

/// Every pair of landmarks, and then random pairs.
template <class T>
std::array<std::vector<T>, 2> arguments(const Case& function) {
  const char* setting = std::getenv("WEFT_ACCURACY_SAMPLES");
  const std::size_t count = setting ? std::stoull(setting) : 16'000;
  const std::vector<T> points = landmarks<T>();
  std::array<std::vector<T>, 2> pairs;
  for (const T x : points) {
    pairs[0].insert(pairs[0].end(), points.size(), x);
    pairs[1].insert(pairs[1].end(), points.begin(), points.end());
  }
  std::mt19937_64 random(1);
  for (std::vector<T>& values : pairs) {
    while (values.size() < count || values.size() % kLanes != 0) {
      values.push_back(random_argument(function, points, random));
    }
  }
  return pairs;
}

template <class T>
double error_in_ulps(T actual, Wide exact, Wide floor) {
  using Limits = std::numeric_limits<T>;
  constexpr double kWrong = std::numeric_limits<double>::infinity();
  if (std::isnan(exact) || std::isnan(actual))
    return std::isnan(exact) == std::isnan(actual) ? 0 : kWrong;
  if (floor == 0 && std::signbit(actual) != std::signbit(exact)) return kWrong;
  if (std::isinf(exact)) return actual == exact ? 0 : kWrong;
  // Infinity counts as the number after the largest.
  const Wide top = std::ldexp(1.0L, Limits::max_exponent);
  const Wide size =
      std::clamp<Wide>(std::max(std::abs(exact), floor), Limits::min(), Limits::max());
  const Wide error = std::clamp<Wide>(actual, -top, top) - std::clamp(exact, -top, top);
  return static_cast<double>(std::ldexp(std::abs(error), Limits::digits - 1 - std::ilogb(size)));
}

template <class T>
double largest_error(const Case& function) {
  auto [x, y] = arguments<T>(function);
  const auto kernel =
      testing::compile_map([&](auto values) { return function.emit(values[0], values[1]); },
                           {dtype_of<T>(), dtype_of<T>()}, {kLanes}, std::ssize(x));
  // A GPU keeps subnormal numbers, and the CPU flushes them.
  std::vector<T> kept(x.size()), flushed(x.size());
  kernel({x.data(), y.data(), kept.data()});
  {
    const ir::FlushSubnormals flush;
    kernel({x.data(), y.data(), flushed.data()});
  }

  double worst = 0;
  std::size_t place = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const Wide exact = function.exact(x[i], y[i]), floor = function.floor(x[i], y[i]);
    double error = error_in_ulps(kept[i], exact, floor);
    const Wide smallest = std::numeric_limits<T>::min() * 1.00001L;
    const bool may_flush = std::fpclassify(x[i]) == FP_SUBNORMAL ||
                           std::fpclassify(y[i]) == FP_SUBNORMAL ||
                           (flushed[i] == 0 && std::abs(exact) < smallest) ||
                           (function.flushes_terms && std::abs(flushed[i] - kept[i]) < smallest);
    if (!may_flush) error = std::max(error, error_in_ulps(flushed[i], exact, floor));
    if (error > worst) worst = error, place = i;
  }
  EXPECT_LE(worst, function.bound)
      << dtype_of<T>() << std::hexfloat << " at " << x[place] << ", " << y[place] << ": "
      << kept[place] << " (flushed: " << flushed[place] << ") for "
      << function.exact(x[place], y[place]);
  return worst;
}

class Accuracy : public ::testing::TestWithParam<Case> {};

TEST_P(Accuracy, StaysWithinItsBound) {
  const Case& function = GetParam();
  fmt::print("| `{}` | {} | {:.2f} | {:.2f} |\n", function.name, function.bound,
             largest_error<float>(function), largest_error<double>(function));
}

INSTANTIATE_TEST_SUITE_P(All, Accuracy, ::testing::ValuesIn(cases()),
                         ::testing::PrintToStringParamName());

template <class T>
void expect_exact(const std::function<Value(Value, Value)>& emit,
                  std::vector<std::array<T, 3>> rows) {
  const auto kernel = testing::compile_map([&](auto values) { return emit(values[0], values[1]); },
                                           {dtype_of<T>(), dtype_of<T>()}, {1}, 1);
  for (auto& [x, y, expected] : rows) {
    T result = 0;
    kernel({&x, &y, &result});
    EXPECT_EQ(result, expected) << dtype_of<T>() << " at " << x << ", " << y;
  }
}

template <class T>
void expect_familiar_values() {
  const auto exact = [](Value (*emit)(Value), const std::vector<std::array<T, 3>>& rows) {
    expect_exact<T>([&](Value x, Value) { return emit(x); }, rows);
  };
  std::vector<std::array<T, 3>> powers, cubes, tens;
  for (T base = 2; base < 200; ++base) {
    cubes.push_back({base * base * base, 0, base});
    powers.push_back({base * base, 0.5, base});
    for (T n = 1, power = base; power < 1 / std::numeric_limits<T>::epsilon(); ++n, power *= base) {
      powers.push_back({base, n, power});
      if (base == 10) tens.push_back({power, 0, n});
    }
  }
  expect_exact<T>(math::pow, powers);
  expect_exact<T>(math::hypot, {{3, 4, 5}, {5, -12, 13}});
  exact(math::cbrt, cubes);
  exact(math::log10, tens);
  exact(math::log2, {{8, 0, 3}, {0.125, 0, -3}});
  exact(math::exp2, {{10, 0, 1024}, {-3, 0, 0.125}});
  exact(math::tanh, {{50, 0, 1}, {1e-20F, 0, 1e-20F}});
  exact(math::logistic, {{0, 0, 0.5}, {200, 0, 1}});
  exact(math::erf, {{10, 0, 1}});
  exact(math::lgamma, {{1, 0, 0}, {2, 0, 0}});
  for (Value (*emit)(Value) : {math::exp, math::cos, math::cosh, math::erfc})
    exact(emit, {{0, 0, 1}});
}

TEST(Exactness, FamiliarValuesAreExact) {
  expect_familiar_values<float>();
  expect_familiar_values<double>();
}

}  // namespace
}  // namespace weft::lowering
