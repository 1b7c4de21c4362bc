// Random draws against their distribution functions, in every float dtype and in the tails.
#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <vector>

#include "tests/support/expect.h"
#include "tests/support/numbers.h"

namespace weft::testing {
namespace {

using Real = long double;
using Distribution = std::function<Real(Real)>;

constexpr DType kFloats[] = {f16, bf16, f32, f64};

std::int64_t draw_count() { return Device().platform() == "cpu" ? 100'000 : 10'000; }

Real epsilon_of(DType dtype) {
  return dtype == f16 ? 0x1p-10 : dtype == bf16 ? 0x1p-7 : dtype == f32 ? 0x1p-23 : 0x1p-52;
}

/// Whether the share of the draws below each of them is right, to five standard deviations of that
/// share and a rounding of the draw. So the test is sharpest in the tails.
AssertionResult follows(const Array& draws, const Distribution& chance_below) {
  std::vector<double> sorted = draws.astype(f64).to_vector<double>();
  std::ranges::sort(sorted);
  const Real count = sorted.size(),
             epsilon = is_float(draws.dtype()) ? epsilon_of(draws.dtype()) : 0;
  for (std::size_t i = 0; i < sorted.size(); i += 7) {
    const Real rounding = 2 * epsilon * std::fabs(sorted[i]);
    const Real noise = 5 * std::sqrt((i + 1) * (count - i) / count) + 5;
    const Real least = count * chance_below(sorted[i] - rounding);
    const Real most = count * chance_below(sorted[i] + (epsilon > 0 ? rounding : 1));
    if (!(i >= least - noise && i <= most + noise)) {
      return ::testing::AssertionFailure() << i << " draws of " << draws.type() << " are below "
                                           << sorted[i] << ", not " << least << " to " << most;
    }
  }
  return ::testing::AssertionSuccess();
}

Real normal_above(Real x) { return std::erfc(x / std::numbers::sqrt2_v<Real>) / 2; }

Distribution truncated(Real low, Real high) {
  if (high < 0) return [=](Real x) { return 1 - truncated(-high, -low)(-x); };
  return [=](Real x) {
    return (normal_above(low) - normal_above(x)) / (normal_above(low) - normal_above(high));
  };
}

Distribution even(Real low, Real high) {
  return [=](Real x) { return (x - low) / (high - low); };
}

/// How often a bool is true is within five standard deviations of the chance.
AssertionResult has_chance(const Array& events, double chance) {
  const double expected = chance * static_cast<double>(events.size());
  const auto got = sum(events).item<double>();
  if (std::fabs(got - expected) <= 5 * std::sqrt(expected)) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << got << " are true, not about " << expected;
}

class Draws : public ::testing::Test {
 protected:
  const Array key = random::key(5);
  const Shape shape = {draw_count()};
};

TEST_F(Draws, StandardDistributionsReachTheirTails) {
  for (const DType dtype : kFloats) {
    EXPECT_TRUE(
        follows(random::normal(key, shape, dtype), [](Real x) { return normal_above(-x); }));
    EXPECT_TRUE(
        follows(random::exponential(key, shape, dtype), [](Real x) { return -expm1l(-x); }));
    EXPECT_TRUE(follows(random::gumbel(key, shape, dtype), [](Real x) { return expl(-expl(-x)); }));
  }
}

TEST_F(Draws, TruncatedNormalsLieAnywhere) {
  const std::pair<double, double> bounds[] = {{-2, 2},  {-kInf, 0.5}, {2.75, kInf},  {3, 3.5},
                                              {6, 100}, {40, kInf},   {-kInf, -5.5}, {-16, -15.5}};
  for (const DType dtype : kFloats) {
    const auto draw = jit([&](const Array& k, const Array& low, const Array& high) {
      return random::truncated_normal(k, low, high, shape, dtype);
    });
    for (const auto& [low, high] : bounds) {
      const Array draws = draw(key, low, high);
      EXPECT_TRUE(follows(draws, truncated(low, high))) << low << " to " << high;
      EXPECT_TRUE(all(draws > low && draws < high).item<bool>()) << low << " to " << high;
    }
  }
}

TEST_F(Draws, TruncatedNormalsAreTheQuantilesOfUniformDraws) {
  for (const DType dtype : {f32, f64}) {
    const auto levels = random::uniform(key, {200}, dtype).to_vector<double>();
    for (const double low : {3.0, 8.0}) {
      const auto draws = random::truncated_normal(key, low, 20, {200}, dtype).to_vector<double>();
      const Real step = 4 * epsilon_of(dtype);
      for (std::size_t i = 0; i < draws.size(); ++i) {
        EXPECT_LT(truncated(low, 20)(draws[i] * (1 - step)), levels[i]) << dtype;
        EXPECT_GT(truncated(low, 20)(draws[i] * (1 + step)), levels[i]) << dtype;
      }
    }
  }
}

TEST_F(Draws, TruncatedNormalsMoveWithTheirBounds) {
  const auto draw = [&](const Array& low, const Array& high) {
    return random::truncated_normal(key, low, high, {3}, f64);
  };
  check_grads(draw, std::tuple(array({-1.0, 7.0, -9.5}), array({2.0, 7.25, -9.0})));
  const auto far = [&](const Array& low) { return random::truncated_normal(key, low, kInf, {}); };
  EXPECT_GIVES(vmap(grad(far))(floats({1e4, 1e30})), floats({1, 1}), kClose);
}

TEST_F(Draws, UniformStaysInsideAnyBounds) {
  for (const DType dtype : kFloats) {
    const double huge = dtype == f16 ? 0x1.8p15 : dtype == f64 ? 0x1.8p1023 : 0x1.8p127;
    for (const auto& [low, high] : {std::pair(96.0, 97.0), {-97, -96}, {-huge, huge}}) {
      const Array draws = random::uniform(key, shape, {low, high, dtype});
      EXPECT_TRUE(all(draws >= low && draws < high).item<bool>()) << dtype << " " << low;
      if (itemsize(dtype) > 2) EXPECT_TRUE(follows(draws, even(low, high)));
    }
  }
  EXPECT_GIVES(random::uniform(key, {2}, {.minval = 3, .maxval = 3}), floats({3, 3}));
}

TEST_F(Draws, BernoulliHasItsChanceInAnyDtype) {
  for (const DType dtype : kFloats) {
    for (const double p : {0x1p-12, 0x1.2p-7, 0.75}) {
      EXPECT_TRUE(has_chance(random::bernoulli(key, array(p, dtype), shape), p)) << dtype;
    }
    const Array kept = nn::dropout(key, ones(shape), array(0x1p-10, dtype));
    EXPECT_TRUE(has_chance(kept == 0, 0x1p-10)) << dtype;
  }
}

TEST_F(Draws, BernoulliDoesNotRoundUpARareEvent) {
  if (Device().platform() != "cpu") GTEST_SKIP() << "it takes too many draws";
  // Eight of these draws are 0 in their first 23 bits, on average.
  const auto count = jit([](Array k, Array p) { return sum(random::bernoulli(k, p, {1 << 26})); });
  EXPECT_EQ(count(key, array(1e-12F)).item<int>(), 0);
  EXPECT_NEAR(count(key, array(0x1p-16F)).item<int>(), 1024, 5 * 32);
}

TEST_F(Draws, CategoricalIsFairAmongEqualLogitsOfAnySize) {
  constexpr int kClasses = 300;
  for (const DType dtype : kFloats) {
    const Array logits = full({kClasses}, dtype == f16 ? 3e4 : 1e20, dtype);
    const Array draws = random::categorical(key, logits, {.shape = {draw_count() / 20}});
    EXPECT_TRUE(follows(draws, even(0, kClasses))) << dtype;
  }
}

TEST_F(Draws, ChoiceIsFairAmongEqualWeightsOfAnySize) {
  constexpr int kItems = 2000;
  for (const DType dtype : kFloats) {
    const Array p = full({kItems}, dtype == f16 ? 3e4 : 1e38, dtype);
    EXPECT_TRUE(follows(random::choice(key, kItems, shape, {.p = p}), even(0, kItems))) << dtype;
    const Array some = random::choice(key, kItems, {200}, {.replace = false, .p = p});
    EXPECT_TRUE(follows(some, even(0, kItems))) << dtype;
  }
}

TEST_F(Draws, RandintIsFairOverAWideSpan) {
  for (const std::int64_t span : {1000L, 1'700'000'000L, 3L << 30}) {
    EXPECT_TRUE(follows(random::randint(key, shape, 0, span, u32), even(0, span))) << span;
  }
  EXPECT_TRUE(has_chance(random::randint(key, shape, 0, 3L << 30, u32) % 3 == 0, 1.0 / 3));
  EXPECT_TRUE(follows(random::randint(key, shape, 0, 3L << 61, i64), even(0, 0x3p61L)));
}

/// The chance that a gamma draw is below exp(`log_x`), by its series.
Real gamma_below(Real a, Real log_x) {
  const Real x = std::exp(log_x);
  Real total = 0;
  for (Real k = 1, term = 1; term > 1e-12L * total; term *= x / (a + k++)) total += term;
  return total * std::exp(a * log_x - x - std::lgamma(a + 1));
}

TEST_F(Draws, GammaTakesAnyParameter) {
  const auto draw = jit([&](const Array& a) { return random::gamma(key, a, shape); });
  for (const float a : {0.3F, 1.F, 7.F, 300.F}) {
    EXPECT_TRUE(follows(draw(a), [=](Real x) { return gamma_below(a, std::log(x)); })) << a;
  }
  EXPECT_TRUE(follows(draw(0x1p32F), [](Real x) { return normal_above((0x1p32 - x) / 0x1p16); }));
  EXPECT_TRUE(follows(random::gamma(key, array(0x1p70), shape),
                      [](Real x) { return normal_above((0x1p70 - x) / 0x1p35); }));
  EXPECT_TRUE(follows(random::loggamma(key, 1e-6, shape),
                      [](Real log_x) { return gamma_below(1e-6, log_x); }));
  EXPECT_TRUE(equals(random::gamma(key, floats({0, kInf, kNan})), floats({0, kInf, kNan})));
  EXPECT_TRUE(equals(random::gamma(key, 2, {0}), zeros({0})));
  EXPECT_ERROR(random::gamma(key, -1), "cannot be negative");
}

TEST_F(Draws, BetaTakesAnyParameters) {
  const auto draw = jit([&](Array a, Array b) { return random::beta(key, a, b, shape); });
  EXPECT_TRUE(follows(draw(2.0, 3.0), [](Real x) { return x * x * (6 - 8 * x + 3 * x * x); }));
  EXPECT_TRUE(follows(draw(0.1, 1.0), [](Real x) { return std::pow(x, 0.1L); }));
  EXPECT_TRUE(follows(draw(1.0, 1e12), [](Real x) { return -std::expm1(-1e12L * x); }));
  EXPECT_TRUE(has_chance(draw(1e-20, 3e-20) == 1, 0.25));
  EXPECT_ERROR(random::beta(key, 1, 0), "must be positive");
}

TEST_F(Draws, GammaMovesAlongItsQuantile) {
  const auto draw = [&](const Array& a) { return random::loggamma(key, a); };
  const Array a = tile(array({1e-3, 0.5, 2.5, 6., 200.}), {20});
  const auto [logs, slopes] = jvp(draw, a, ones_like(a));
  const auto as = a.to_vector<double>(), xs = logs.to_vector<double>();
  const auto got = slopes.to_vector<double>();
  for (std::size_t i = 0; i < as.size(); ++i) {
    const Real da = 1e-4L * std::min(as[i], 1.0), dx = da * got[i];
    const Real rise = gamma_below(as[i] + da, xs[i]) - gamma_below(as[i] - da, xs[i]);
    const Real density = std::exp(as[i] * xs[i] - std::exp(xs[i]) - std::lgamma(Real{as[i]}));
    EXPECT_NEAR(rise / (2 * dx * density), -1, 1e-5) << as[i] << " " << xs[i];
  }
  // The mean is a, so its slope is 1 and its curvature 0.
  const auto average = [&](Array b) { return mean(random::gamma(key, b, {draw_count() / 10})); };
  const auto curve = jit(value_and_grad(grad(average)));
  for (const double b : {3.0, 1e8, 1e14}) {
    const auto [slope, curvature] = curve(b);
    EXPECT_NEAR(slope.item<double>(), 1, 0.05) << b;
    EXPECT_NEAR(curvature.item<double>(), 0, 0.02) << b;
  }
}

TEST_F(Draws, PoissonTakesAnyRate) {
  const auto draw = jit([&](const Array& rate) { return random::poisson(key, rate, shape, i64); });
  for (const double rate : {1e-3, 4.0, 10.0, 2000.0}) {
    const auto below = [=](Real k) { return k < 1 ? 0 : 1 - gamma_below(k, std::log(rate)); };
    EXPECT_TRUE(follows(draw(rate), below)) << rate;
  }
  for (const double rate : {1e9, 1e18}) {
    const Array excess = draw(rate) - static_cast<std::int64_t>(rate);
    EXPECT_TRUE(follows(excess, [=](Real k) { return normal_above(-k / std::sqrt(rate)); }))
        << rate;
    EXPECT_TRUE(has_chance(excess % 8 == 1, 0.125)) << rate;
  }
  for (const double rate : {-1.0, kNan, 3e9}) EXPECT_ERROR(random::poisson(key, rate), "the rate");
}

TEST_F(Draws, MultivariateNormalHasItsCovariance) {
  const Array centre = array({1., -1.}), full = array({{2., 1.}, {1., 3.}});
  const Array draws = random::multivariate_normal(key, centre, full, shape);
  EXPECT_TRUE(follows(sum(draws, {.axis = 1}), [](Real x) { return normal_above(-x / sqrtl(7)); }));
  const Array flat =
      random::multivariate_normal(key, centre, ones({2, 2}), shape, {.method = "eigh"});
  EXPECT_TRUE(follows(sum(flat, {.axis = 1}), [](Real x) { return normal_above(-x / 2); }));
  check_grads([&](Array m, Array c) { return random::multivariate_normal(key, m, c); },
              std::tuple(centre, full));
  EXPECT_ERROR(random::multivariate_normal(key, centre, eye(3)), "[..., n, n]");
}

TEST_F(Draws, WithParametersAreThoseOfJax) {
  const Array zero = random::key(0), a = array({0.01, 0.5, 1., 3., 40., 1e4});
  const Tolerance close{.rtol = 1e-4, .atol = 0};
  EXPECT_TRUE(is_close(random::gamma(zero, a.astype(f32)),
                       floats({1.0345829e-5, 1.0290775, 0.35100988, 5.406139, 45.02003, 10022.493}),
                       close));
  EXPECT_TRUE(is_close(grad([&](Array b) { return sum(random::gamma(zero, b)); })(a),
                       array({2.665392353936109e-45, 0.07503067450690044, 1.699370968556489,
                              0.4165188393541814, 1.007874295702061, 1.009058925120746}),
                       {.rtol = 1e-8, .atol = 0}));
  EXPECT_TRUE(is_close(random::beta(zero, 2, 0.5, {4}),
                       floats({0.8554529, 0.99996984, 0.979122, 0.83704424}), close));
  EXPECT_TRUE(equals(random::poisson(zero, floats({0, 0.5, 3, 9.5, 10, 40, 1000})),
                     array({0, 0, 4, 11, 7, 42, 1034})));
  EXPECT_TRUE(is_close(
      random::multivariate_normal(zero, floats({1, -1}), array({{2.F, .5F}, {.5F, 1.F}}), {2}),
      array({{3.2947626F, 1.4681523F}, {0.38680488F, -1.2268386F}}), close));
}

}  // namespace
}  // namespace weft::testing
