// What random arguments do not find: infinities, ties, singular matrices and exact cancellation.
// The expected values are worked out from the definitions.
#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include "tests/support/expect.h"
#include "tests/support/numbers.h"

namespace weft::testing {
namespace {

using Function = std::function<Array(Array)>;

constexpr Tolerance kRelative{.rtol = 4e-6, .atol = 0};

Function slopes(const Function& f) {
  return grad([f](const Array& x) { return sum(f(x)); });
}

Function forward_slopes(const Function& f) {
  return [f](const Array& x) { return jvp(f, x, ones_like(x)).second; };
}

Function norm_of_order(const linalg::NormOrder& ord) {
  return [ord](const Array& a) { return linalg::norm(a, {.ord = ord}); };
}

TEST(SmallDeterminants, AreInfiniteIfTheirInfiniteTermsAgree) {
  const double inf = std::numeric_limits<double>::infinity();
  // Along the first row, the terms are inf (inf - 1), 0 and -(1 - inf).
  const Array a = array({{inf, 1., -1.}, {1., inf, 1.}, {1., 1., 1.}}, f64);
  EXPECT_TRUE(gives([](Array x) { return linalg::det(x); }, {a}, full({}, inf, f64)));
}

TEST(SmallDeterminants, KeepANanToTheCofactorsThatItEnters) {
  const double nan = std::numeric_limits<double>::quiet_NaN();
  for (const DType dtype : {f32, f64}) {
    EXPECT_TRUE(gives(grad([](Array a) { return linalg::det(a); }),
                      {array({{nan, 2.}, {3., 4.}}, dtype)},
                      array({{4., -3.}, {-2., nan}}, dtype)));
  }
}

TEST(Mean, OfManyHugeElementsIsInRange) {
  const auto average = [](Array x) { return mean(x); };
  EXPECT_TRUE(gives(average, {full({100'000}, 1e36f, f32)}, full({}, 1e36f, f32), kClose));
}

TEST(Activations, HaveTheirLimitsFarOut) {
  const Function gated[] = {[](Array x) { return nn::silu(x); },
                            [](Array x) { return nn::gelu(x); },
                            [](Array x) { return nn::gelu(x, {.approximate = false}); }};
  for (const DType dtype : {bf16, f32, f64}) {
    const Array x = array({-kInf, -0x1p127, 0x1p127, kInf, kNan}, dtype);
    const Array steps = array({0, 0, 1, 1, kNan}, dtype);
    for (const Function& f : gated) {
      EXPECT_GIVES(f(x), array({0, 0, 0x1p127, kInf, kNan}, dtype), kRelative);
      EXPECT_GIVES(slopes(f)(x), steps, kRelative);
      EXPECT_GIVES(forward_slopes(f)(x), steps, kRelative);
      EXPECT_GIVES(slopes(jit(f))(x), steps, kRelative);
      EXPECT_GIVES(forward_slopes(jit(f))(x), steps, kRelative);
      EXPECT_GIVES(slopes(slopes(f))(x), 0 * steps, kRelative);
    }
  }
}

TEST(Activations, AreSmoothThroughZero) {
  const Array x = array({-1.5, 0.0, 0.7});
  const auto all = [](const Array& v) {
    return stack(
        {nn::silu(v), nn::gelu(v), nn::gelu(v, {.approximate = false}), nn::sigmoid(v), tanh(v)});
  };
  check_grads(all, x, {.order = 3});
  check_grads(jit(all), x, {.order = 2});
}

TEST(Activations, LeaveNoClosureInAProgram) {
  const Function f = [](Array x) { return nn::gelu(x) + nn::silu(x); };
  for (const Function& traced : {f, slopes(f)}) {
    EXPECT_NO_THROW(ir::parse(format_as(make_ir(traced)(ones({3})))));
  }
}

TEST(Logsumexp, GivesImpossibleTermsTheSlopeZero) {
  const Function nested = [](Array x) { return logsumexp(logsumexp(x, {.axis = 1})); };
  const Array x = array({{-kInf, -kInf}, {3., 3.}});
  EXPECT_GIVES(grad(nested)(x), array({{0., 0.}, {.5, .5}}), kRelative);
  EXPECT_GIVES(jacfwd(nested)(x), array({{0., 0.}, {.5, .5}}), kRelative);
  EXPECT_GIVES(hessian(nested)(x)[1][0], array({{0., 0.}, {.25, -.25}}), kRelative);
}

TEST(Logsumexp, KeepsItsDigitsNearZero) {
  const Array x = floats({0, -20});
  const double rest = std::exp(-20.0);
  EXPECT_GIVES(logsumexp(x), array(rest, f32), kRelative);
  EXPECT_GIVES(nn::log_softmax(x), floats({-rest, -20}), kRelative);
  EXPECT_GIVES(slopes([](Array v) { return nn::log_softmax(v)[0]; })(x), floats({rest, -rest}),
               kRelative);
  check_grads([](Array v) { return nn::log_softmax(v) + logsumexp(v); }, array({2., 2., 1.}),
              {.order = 2});
}

TEST(LogSoftmax, ComputesEachExponentialOnce) {
  const std::string report =
      jit(slopes([](Array x) { return sin(nn::log_softmax(x)); })).lower(ones({8, 100})).report();
  EXPECT_NE(report.find(", exp,"), std::string::npos) << report;
  EXPECT_EQ(report.find("exp"), report.rfind("exp")) << report;
}

TEST(ConstantRows, HaveNoSpread) {
  for (const DType dtype : {bf16, f32, f64}) {
    for (const double value : {0.1, -12345.678, 3e38}) {
      const Array x = full({768}, value, dtype);
      EXPECT_GIVES(nn::layer_norm(x), zeros({768}, dtype));
      EXPECT_GIVES(stack({var(x), stddev(x)}), zeros({2}, dtype));
    }
  }
}

TEST(Diagnostics, OfStuckChainsAreUnknown) {
  for (const double value : {0.1, -1e300, 1e-300}) {
    const mcmc::Summary::Row row = mcmc::diagnose(full({3, 1000}, value, f64)).rows[0];
    EXPECT_EQ(row.mean, value);
    EXPECT_EQ(row.sd, 0);
    EXPECT_TRUE(std::isnan(row.n_eff) && std::isnan(row.r_hat));
  }
}

TEST(Diagnostics, DependOnNeitherScaleNorOffset) {
  const Array draws = round(4 * random::normal(random::key(0), {2, 200}, f64));
  const mcmc::Summary::Row plain = mcmc::diagnose(draws).rows[0];
  for (const auto& [scale, offset] : {std::pair(0x1p700, 0.0), {0x1p-700, 0}, {1, 0x1p52}}) {
    const mcmc::Summary::Row row = mcmc::diagnose(draws * scale + offset).rows[0];
    EXPECT_NEAR(row.sd / scale, plain.sd, 1e-12);
    EXPECT_NEAR(row.n_eff, plain.n_eff, 1e-9);
    EXPECT_NEAR(row.r_hat, plain.r_hat, 1e-12);
  }
}

TEST(Interp, IsExactAtItsPoints) {
  const Array points = floats({0, 1, 2, 3}), logs = floats({-kInf, 5, 7, kInf});
  const Function f = [&](Array x) { return interp(x, points, logs); };
  EXPECT_GIVES(f(floats({-kInf, 0, 0.9, 1, 1.5, 2, 2.1, 3, kInf, kNan})),
               floats({-kInf, -kInf, -kInf, 5, 6, 7, kInf, kInf, kInf, kNan}));
  EXPECT_GIVES(slopes(f)(floats({-kInf, 1, 1.5, kInf})), floats({0, 2, 2, 0}));
  EXPECT_GIVES(interp(points, points, floats({1, 1e20, 1e30, 1})), floats({1, 1e20, 1e30, 1}));
}

TEST(Interp, SpansTheWholeRange) {
  const Array ends = floats({-3e38, 3e38});
  EXPECT_GIVES(interp(floats({-1e38, 2e38}), ends, ends), floats({-1e38, 2e38}), kRelative);
}

TEST(Remainder, OfZeroHasTheSignOfTheDivisor) {
  for (const DType dtype : {f16, f32, f64}) {
    const Array x = array({-6, 6, 6, -6, -0.0, 0}, dtype), y = array({3, -3, 3, -3, 3, -3}, dtype);
    EXPECT_GIVES(x % y, array({0, -0.0, 0, -0.0, 0, -0.0}, dtype));
    EXPECT_GIVES(floor_divide(x / 6, y), array({-1, -1, 0, 0, -0.0, -0.0}, dtype));
    EXPECT_GIVES(slopes([&](Array v) { return v % y; })(x), ones({6}, dtype));
  }
}

TEST(Poles, HaveInfiniteDerivatives) {
  const auto second = [](const Function& f, double x) { return slopes(slopes(f))(floats({x})); };
  const Function inverse_square = [](Array x) { return pow(x, -2); };
  EXPECT_GIVES(slopes(inverse_square)(floats({0, -0.0})), floats({-kInf, kInf}));
  EXPECT_GIVES(second(inverse_square, 0), floats({kInf}));
  EXPECT_GIVES(second([](Array x) { return asin(x); }, 1), floats({kInf}));
  EXPECT_GIVES(second([](Array x) { return acos(x); }, -1), floats({kInf}));
  EXPECT_GIVES(second([](Array x) { return atanh(x); }, 1), floats({kInf}));
  EXPECT_GIVES(second([](Array x) { return acosh(x); }, 1), floats({-kInf}));
  EXPECT_GIVES(second([](Array x) { return cbrt(x); }, 0), floats({-kInf}));
}

TEST(Powers, KeepTheirFamiliarValuesInEveryMode) {
  EXPECT_GIVES(pow(floats({10, 0, kInf}), -2), floats({0.01, kInf, 0}));
  EXPECT_GIVES(pow(floats({-kInf}), -3), floats({-0.0}));
}

TEST(Atan2, IsFlatAtInfinity) {
  EXPECT_GIVES(slopes([](Array x) { return atan2(1, x) + atan2(x, 1); })(floats({kInf})),
               zeros({1}), kRelative);
}

TEST(MaxPool, PrefersZeroToMinusZero) {
  const Array x = floats({-0.0, 0, -0.0, -0.0, -1}).reshape({5, 1});
  EXPECT_GIVES(ravel(nn::max_pool(x, {2})), floats({0, 0, -0.0, -0.0}));
}

TEST(Determinants, OfSmallMatricesDoNotCancel) {
  for (const auto& [dtype, large] : {std::pair(f32, 30001.0), {f32, 4e6 + 1}, {f64, 1e14 + 1}}) {
    // The eigenvalues are n large + 2, and else 2.
    const auto covariance = [&](int n) { return full({n, n}, large, dtype) + 2 * eye(n, dtype); };
    EXPECT_GIVES(linalg::det(covariance(2)), array(2 * (2 * large + 2), dtype), kRelative);
    EXPECT_GIVES(linalg::det(covariance(3)), array(4 * (3 * large + 2), dtype), kRelative);
    EXPECT_GIVES(grad(linalg::det)(covariance(3))[0],
                 array({4 * large + 4, -2 * large, -2 * large}, dtype), kRelative);
    EXPECT_GIVES(linalg::det(arange(1, 10, dtype).reshape({3, 3})), zeros({}, dtype), kRelative);
  }
}

TEST(Determinants, KeepTheDigitsOfEveryCofactor) {
  for (const auto& [dtype, large] : {std::pair(f32, 4e6 + 1), {f64, 1e14 + 1}}) {
    const Array a = full({3, 3}, large, dtype) + 2 * eye(3, dtype);
    const Array cofactors = (6 * large + 4) * eye(3, f64) - 2 * large;
    EXPECT_GIVES(grad(linalg::det)(a), cofactors.astype(dtype), kRelative);
  }
}

TEST(Determinants, OfIntegersMatchIntegerArithmetic) {
  // The last row is nearly the sum of the others, so products of 75 bits cancel to 51.
  const Array two = random::randint(random::key(0), {100, 2, 3}, -(1 << 24), 1 << 24).astype(i64);
  const Array u = two[{slice(), 0}], v = two[{slice(), 1}];
  const Array nudge = random::randint(random::key(1), {100, 3}, -1, 2).astype(i64);
  const Array exact = sum(nudge * cross(u, v), {.axis = -1});
  EXPECT_GIVES(jit(linalg::det)(stack({u, v, u + v + nudge}, {.axis = 1}).astype(f64)),
               exact.astype(f64), Tolerance{.rtol = 1e-15, .atol = 0});
}

TEST(Determinants, AllowHugeProductsThatCancel) {
  const double huge = 0x1p520, next = huge + 0x1p480;
  EXPECT_GIVES(linalg::det(array({{huge, huge}, {huge, next}})), array(0x1p1000), kRelative);
  EXPECT_GIVES(linalg::det(array({{0x1p-900, 0., 0.}, {0., huge, huge}, {0., huge, next}})),
               array(0x1p100), kRelative);
  for (const int n : {2, 3}) {
    EXPECT_GIVES(abs(linalg::det(full({n, n}, 0x1p1023, f64))), array(0.));
    EXPECT_GIVES(linalg::det(1e300 * eye(n, f64)), array(kInf));
  }
}

TEST(Determinants, AreNotLostBesideTermsOfZero) {
  const Array a =
      array({{0x1p-300, 0x1p1000, 0x1p1000}, {0., 0x1p-300, 0x1p1000}, {0., 0., 0x1p-300}});
  EXPECT_GIVES(linalg::det(stack({a, a.T()})), full({2}, 0x1p-900, f64), kRelative);
  EXPECT_GIVES(linalg::det(diag(array({0x1p-1070, 0x1p1000, 0x1p70}))), array(1.), kRelative);
  EXPECT_GIVES(linalg::det(diag(array({kInf, -2.}))), array(-kInf));
}

TEST(Determinants, OfSmallMatricesFuse) {
  for (const DType dtype : {f32, f64}) {
    for (const int n : {2, 3}) {
      const Array batch = ones({1000, n, n}, dtype);
      const std::string value = jit(linalg::det).lower(batch).report();
      EXPECT_NE(value.find("kernels: 1\n"), std::string::npos) << value;
      const std::string gradient = jit(slopes(linalg::det)).lower(batch).report();
      EXPECT_EQ((value + gradient).find("call"), std::string::npos) << value << gradient;
    }
  }
}

TEST(Determinants, AllowRowsAndColumnsOfAnyScale) {
  for (const auto& [dtype, huge] : {std::pair(f32, 0x1p100), {f64, 0x1p900}}) {
    for (const int n : {2, 3, 4, 6}) {
      std::vector<double> scales(n, 1);
      std::fill_n(scales.begin(), n / 2, huge);
      std::fill_n(scales.rbegin(), n / 2, 1 / huge);
      // Without the scales, the determinant is n + 1 and the cofactors are n or -1.
      const Array a = (eye(n, dtype) + 1) * array(scales, dtype);
      const Array cofactors = ((n + 1) * eye(n, dtype) - 1) / array(scales, dtype);
      EXPECT_GIVES(linalg::det(stack({a, a.T()})), full({2}, n + 1, dtype), kRelative);
      EXPECT_GIVES(linalg::slogdet(a).second, array(std::log(n + 1), dtype), kRelative);
      EXPECT_GIVES(grad(linalg::det)(a), cofactors, kRelative);
    }
  }
}

TEST(Determinants, AllowPartialProductsOutOfRange) {
  const Array sizes = repeat(floats({0x1p-40, 0x1p40}), 5);
  EXPECT_GIVES(linalg::det(diag(sizes)), array(1.F));
  EXPECT_GIVES(grad(linalg::det)(diag(sizes)), diag(1 / sizes), kRelative);
}

TEST(Determinants, HaveHigherDerivativesAtAnyRank) {
  for (const int n : {2, 3, 4, 5}) {
    const Array of_rank_two = arange(n * n, f64).reshape({n, n}) / n;
    for (const Array& a : {of_rank_two, eye(n, n, 1, f64), zeros({n, n}, f64)}) {
      check_grads(linalg::det, a, {.order = 3, .atol = 1e-4});
    }
  }
}

TEST(Eigenvectors, OfASimpleEigenvalueHaveAGradientBesideRepeatedOnes) {
  const auto vectors = [](const Array& t) {
    const Array push = array({{0., 1., 1.}, {1., 0., 0.}, {1., 0., 0.}});
    return linalg::eigh(diag(array({1., 1., 5.})) + t * push).second;
  };
  const Function simple = [&](Array t) { return vectors(t)[0][2] * vectors(t)[2][2]; };
  EXPECT_GIVES(grad(simple)(array(0.)), array(0.25), kRelative);
  EXPECT_GIVES(jacfwd(simple)(array(0.)), array(0.25), kRelative);
  // The others jump, which no finite number may hide.
  const Function repeated = [&](Array t) { return vectors(t)[0][0] * vectors(t)[1][0]; };
  EXPECT_GIVES(isfinite(grad(repeated)(array(0.))), array(false));
}

TEST(MatrixNorms, HaveASubgradientAtLowRank) {
  const Array u = floats({1, 2, 2, 0}) / 3;
  for (const Array& v : {floats({1, 0, 0}), floats({0, 0.6, 0.8})}) {
    const Array a = outer(u, v);
    for (const Function& norm : {norm_of_order("nuc"), norm_of_order(2)}) {
      // A subgradient maps v to u, and stretches nothing.
      for (const Array& slope : {grad(norm)(a), jit(jacfwd(norm))(a), grad(norm)(a.T()).T()}) {
        EXPECT_TRUE(is_close(matmul(slope, v), u, {1e-5, 1e-5}));
        EXPECT_LE(norm_of_order(2)(slope).item<double>(), 1.0001);
      }
      EXPECT_GIVES(all(abs(grad(norm)(0 * a)) <= 1), array(true));
    }
    EXPECT_GIVES(all(abs(grad(norm_of_order(-2))(a)) <= 1.0001), array(true));
  }
}

TEST(VectorNorms, TakeAnyOrder) {
  EXPECT_GIVES(norm_of_order(1000)(floats({3, -3, 1})), array(3 * std::pow(2, 1e-3), f32),
               kRelative);
  EXPECT_GIVES(norm_of_order(-1000)(floats({3, 4})), array(3.F), kRelative);
  EXPECT_GIVES(norm_of_order(3)(floats({kInf, 1})), array(kInf, f32));
  EXPECT_GIVES(norm_of_order(-3)(floats({0, 1})), array(0.F));
  EXPECT_GIVES(linalg::norm(floats({kInf, 1})), array(kInf, f32));
}

TEST(VectorNorms, OfZerosHaveTheSubgradientZero) {
  const Function norms[] = {norm_of_order(2), norm_of_order(3), [](Array x) { return stddev(x); },
                            [](Array x) { return optim::global_norm(x); }};
  for (const DType dtype : {f32, f64}) {
    for (const Array& x : {zeros({3}, dtype), zeros({100}, dtype)}) {
      for (const Function& norm : norms) {
        EXPECT_GIVES(norm(x), zeros({}, dtype));
        EXPECT_GIVES(abs(grad(norm)(x)), x);
      }
    }
  }
}

TEST(Spreads, KeepTheirDigitsAfterAFirstElementFarOut) {
  // One element of 1 among n - 1 of 0 has the mean 1 / n.
  constexpr double kCount = 100'000;
  const Array x = (arange(static_cast<int>(kCount)) == 0).astype(f32);
  EXPECT_GIVES(var(x), array((1 - 1 / kCount) / kCount, f32), kRelative);
  EXPECT_GIVES(grad([](Array v) { return var(v); })(x)[1], array(-2 / kCount / kCount, f32),
               kRelative);
}

TEST(Clipping, KeepsTheDirectionOfAGradientWhoseNormIsOutOfRange) {
  EXPECT_GIVES(optim::clip_by_global_norm(full({4}, 3e38F), 1e-3), full({4}, 5e-4F), kRelative);
  const Function clipped = [](Array x) { return optim::clip_by_global_norm(x, 1); };
  EXPECT_GIVES(slopes(clipped)(floats({0, 0})), floats({1, 1}));
}

TEST(Adam, StepsByItsRateForASteadyGradientOfAnySize) {
  const optim::Optimizer adam = optim::adam(0.5);
  const auto after_three_steps = [&](const Array& gradient) {
    Array w = zeros_like(gradient);
    auto state = adam.init(w);
    for (int i = 0; i < 3; ++i) std::tie(w, state) = adam.update(w, gradient, state);
    return w;
  };
  EXPECT_GIVES(after_three_steps(floats({1e20, 1e25, -3e38, kInf})),
               floats({-1.5, -1.5, 1.5, kNan}), kRelative);
  EXPECT_GIVES(after_three_steps(array({1e25, -1e300})), array({-1.5, 1.5}), kRelative);
  const Array w = floats({1});
  EXPECT_GIVES(adam.update(w, 1e20 * w, adam.init(w)).first, floats({0.5}), kRelative);
}

TEST(DefaultFloats, KeepTheirDigitsThroughTheChoicesInsideAFunction) {
  const auto f = jit([](const Array& x) {
    return nn::gelu(x) + nn::log_softmax(x) + nn::layer_norm(x) + pow(x, -2) + stddev(x) +
           linalg::norm(x) + linalg::det(x[slice(4)].reshape({2, 2}));
  });
  EXPECT_TRUE(is_close(f(linspace(1, 2, 100)) * array(1.0), f(linspace(1, 2, 100, f64)), kClose64));
}

}  // namespace
}  // namespace weft::testing
