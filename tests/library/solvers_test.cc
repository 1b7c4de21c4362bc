#include <cmath>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "tests/support/expect.h"

namespace weft::testing {
namespace {

using Pair = std::pair<Array, Array>;
using namespace solvers;

const bool kHasDevices = (set_cpu_device_count(2), true);

/// Minus the second difference with zeros beyond both ends, and a drift that is not symmetric.
Array stencil(const Array& v, double drift = 0) {
  const Array wide = pad(v, 1);
  return 2 * v - (1 + drift) * wide[slice(-2)] - (1 - drift) * wide[slice(2, none)];
}

/// The solution of stencil(x) = 1.
Array parabola(int n) {
  const Array i = arange(1, n + 1, f64);
  return i * (n + 1 - i) / 2;
}

// Linear systems.

TEST(Cg, SolvesAtAnyScaleInEitherDtype) {
  const auto solve = jit([](Array b) { return cg([](Array v) { return stencil(v); }, b); });
  for (const double scale : {1., 1e-200, 1e200, 0.}) {
    const auto [x, converged, steps] = solve(full({40}, scale, f64));
    EXPECT_TRUE(is_close(x, scale * parabola(40), {1e-11, 0}));
    EXPECT_TRUE(converged.item<bool>());
    EXPECT_EQ(steps.item<int>(), scale == 0 ? 0 : 20);
  }
  EXPECT_TRUE(is_close(solve(ones({40})).value, parabola(40).astype(f32), {1e-4, 0}));
}

TEST(Cg, HasSecondDerivativesInEachElementOfItsMatrix) {
  const auto solve = [](Array a, Array b) {
    return cg([&](Array v) { return matmul(a, v); }, b).value;
  };
  check_grads(solve, std::tuple(array({{3., 1.}, {1., 2.}}), array({1., -2.})), {.order = 2});
}

TEST(Gmres, SolvesOverTreesWithTheDerivativesOfADirectSolve) {
  const Array a = array({{0., 2., 1.}, {-1., 0., 3.}, {2., 1., 1.}}), b = array({1., -2., 0.5});
  const auto iterative = [&](Array s) {
    const auto apply = [&](Pair v) {
      const Array y = matmul(a + s * triu(a), concatenate({v.first, v.second.reshape({1})}));
      return Pair{y[slice(2)], y[2]};
    };
    const Pair x = gmres(apply, Pair{s * b[slice(2)], s * b[2]}).value;
    return sum(square(x.first)) + square(x.second);
  };
  const auto direct = [&](Array s) { return sum(square(linalg::solve(a + s * triu(a), s * b))); };
  EXPECT_TRUE(is_close(jit(grad(grad(iterative)))(0.3), grad(grad(direct))(0.3), {1e-10, 0}));
}

TEST(Gmres, Restarts) {
  const Array x = sin(square(arange(300, f64)));
  const auto apply = [](Array v) { return stencil(v, 0.02); };
  const auto found = gmres(apply, apply(x));
  EXPECT_GT(found.steps.item<int>(), 256);
  EXPECT_TRUE(is_close(found.value, x, {0, 1e-7}));
}

TEST(LinearSolvers, RefuseSingularSystemsAndNaN) {
  const Array a = array({{1., 1.}, {1., 1.}});
  const auto apply = [&](Array v) { return matmul(a, v); };
  EXPECT_ERROR(cg(apply, array({1., 2.})), "solvers::cg did not converge");
  EXPECT_ERROR(gmres(apply, array({1., 2.})), "the residual is 0.707107");
  EXPECT_ERROR(cg(apply, array({1., std::nan("")})), "nan");
  EXPECT_TRUE(is_close(gmres(apply, array({2., 2.})).value, ones({2}, f64), kClose64));
}

TEST(Cg, KeepsAShardedVectorSplit) {
  NEEDS_DEVICES(2);
  const Sharding rows(Mesh({devices()[0], devices()[1]}, {{"x", 2}}), {"x"});
  const auto total = [](Array b) { return sum(cg([](Array v) { return stencil(v); }, b).value); };
  const Array slope = jit(grad(total))(device_put(ones({9}, f64), rows));
  EXPECT_TRUE(is_close(slope, parabola(9), kClose64));
  EXPECT_TRUE(slope.sharding() == rows);
}

// Roots.

Array cube_root(Array a) {
  return root([&](Array x) { return x * x * x - a; }, 1.0).value;
}

TEST(Root, HasDerivativesOfAnyOrderInWhatItCaptures) {
  const Array a = array({8., 1e-6, -27.}), x = cbrt(a);
  EXPECT_TRUE(is_close(vmap(cube_root)(a), x, {1e-14, 0}));
  EXPECT_TRUE(
      is_close(jit(vmap(grad(jacfwd(grad(cube_root)))))(a), 10 * x / (27 * a * a * a), {1e-12, 0}));
}

TEST(Root, LeavesASingularStartAndFarAwayOnes) {
  const auto circle_and_line = [](Pair p) {
    return stack({square(p.first) + square(p.second) - 2, atan(p.first - 1)});
  };
  for (const double start : {0., 30.}) {
    const auto [x, y] = root(circle_and_line, Pair{start, 0.5}).value;
    EXPECT_NEAR(x.item<double>(), 1, 1e-14);
    EXPECT_NEAR(std::abs(y.item<double>()), 1, 1e-14);
  }
}

TEST(Root, BacksAwayFromNaN) { EXPECT_NEAR(root(log, 10.0).value.item<double>(), 1, 1e-14); }

TEST(Root, ThrowsOrReportsThatThereIsNone) {
  const auto f = [](Array x) { return x * x + 1; };
  EXPECT_ERROR(root(f, 3.0), "solvers::root did not converge");
  EXPECT_ERROR(jit([&](Array x) { return root(f, x).value; })(3.0), "the residual is 1.");
  EXPECT_FALSE(root(f, 3.0, {.must_converge = false}).converged.item<bool>());
}

struct DoubledWaves : Interpreter<Array> {
  Array lift(const Array& constant) override { return constant; }
  std::vector<Array> apply(const ir::Op& op, std::span<const Array> in) override {
    if (op.is(ir::kSin) || op.is(ir::kCos)) return {2 * op(in[0])};
    return op.programs().empty() ? op(in) : fallback(op, in);
  }
};

TEST(Root, KeepsItsDerivativesUnderAnInterpreterAndInText) {
  const auto arcsine = [](Array a) { return root([&](Array x) { return sin(x) - a; }, a).value; };
  const auto changed = [&](Array a) { return DoubledWaves().run(arcsine, a); };
  EXPECT_NEAR(jit(grad(changed))(1.2).item<double>(), 0.625, 1e-14);
  const ir::Program program = ir::parse(format_as(make_ir(arcsine)(0.6)));
  const auto parsed = [&](Array a) { return eval(program, {a})[0]; };
  EXPECT_NEAR(jit(grad(parsed))(0.6).item<double>(), 1.25, 1e-14);
}

// Minima and fits.

TEST(Minimize, FindsTheEndOfRosenbrocksValleyAndItsDerivatives) {
  const auto lowest = jit([](Array a) {
    const auto f = [&](Array p) {
      return 5 + square(a - p[0]) + 100 * square(p[1] - square(p[0]));
    };
    return minimize(f, array({-1.2, 1.})).value;
  });
  EXPECT_TRUE(is_close(lowest(1.5), array({1.5, 2.25}), {1e-11, 0}));
  EXPECT_TRUE(is_close(jit(hessian(lowest))(1.5), array({0., 2.}), {0, 1e-9}));
}

TEST(Minimize, DifferentiatesManyUnknownsWithoutTheirHessian) {
  const auto total = [](Array b) {
    return sum(minimize([&](Array x) { return sum(x * (stencil(x) / 2 - b)); }, zeros({80})).value);
  };
  const auto [value, slope] = jit(value_and_grad(total))(ones({80}, f64));
  EXPECT_TRUE(is_close(value, sum(parabola(80)), {1e-8, 0}));
  EXPECT_TRUE(is_close(slope, parabola(80), {1e-10, 0}));
}

TEST(Minimize, RefusesAFunctionWithoutAMinimum) {
  EXPECT_ERROR(minimize([](Array x) { return 2 * x; }, 1e10), "solvers::minimize did not converge");
  EXPECT_ERROR(minimize(square, std::nan("")), "after 0 steps the residual is nan");
}

// BoxBOD of NIST's Statistical Reference Datasets, with data from Box, Hunter and Hunter (1978).
TEST(LeastSquares, GivesNistsCertifiedParametersFromBothStarts) {
  const auto fit = jit([](Array demand, Array start) {
    const Array days = array({1., 2., 3., 5., 7., 10.});
    return least_squares([&](Array b) { return b[0] * (1 - exp(-b[1] * days)) - demand; }, start)
        .value;
  });
  const Array demand = array({109., 149., 149., 191., 213., 224.}), near = array({100., 0.75});
  for (const Array& start : {array({1., 1.}), near}) {
    EXPECT_TRUE(is_close(fit(demand, start), array({213.80940889, 0.54723748542}), {1e-9, 0}));
  }
  check_grads([&](Array y) { return fit(y, near); }, demand);
}

// Brown and Dennis's function, whose least sum of squares is 85822.2.
TEST(LeastSquares, EndsWhereTheResidualsStayLarge) {
  const auto residuals = [](Array b) {
    const Array t = arange(1, 21, f64) / 5;
    return square(b[0] + t * b[1] - exp(t)) + square(b[2] + b[3] * sin(t) - cos(t));
  };
  const Array found = least_squares(residuals, array({25., 5., -5., -1.})).value;
  EXPECT_NEAR(sum(square(residuals(found))).item<double>(), 85822.2, 0.01);
}

TEST(LeastSquares, FitsManyUnknownsWithoutTheirJacobian) {
  const Array x = sin(arange(3000, f64));
  const auto f = [](Array v) { return stencil(v) + sinh(v); };
  const auto found = least_squares([&](Array v) { return f(v) - f(x); }, zeros({3000}));
  EXPECT_TRUE(is_close(found.value, x, {0, 1e-10}));
}

// Differential equations.

Array swing(Array omega, Array times) {
  const auto f = [&](Pair y, Array) { return Pair{y.second, -omega * omega * y.first}; };
  return odeint(f, Pair{1.0, 0.0}, times).first;
}

TEST(Odeint, GivesEachTimeInEitherDirection) {
  const auto solve = jit(swing);
  for (const Array& times : {array({0., 0., 0.7, 30.}), array({0., -1., -1., -9.})}) {
    EXPECT_TRUE(is_close(solve(2.0, times), cos(2 * times), {0, 1e-6}));
  }
  EXPECT_TRUE(throws([&] { solve(2.0, array({0., 2., 1., 3.})); }, "sorted, but 1 follows 2"));
}

TEST(Odeint, HasDerivativesInCapturesAndTimes) {
  const Array times = array({0.5, 1., 1., 12.});
  const auto [by_omega, by_times] =
      jit(grad<0, 1>([](Array w, Array t) { return sum(swing(w, t)); }))(2.0, times);
  const auto [exact_omega, exact_times] =
      grad<0, 1>([](Array w, Array t) { return sum(cos(w * (t - t[0]))); })(2.0, times);
  EXPECT_TRUE(is_close(by_omega, exact_omega, {1e-6, 0}));
  EXPECT_TRUE(is_close(by_times, exact_times, {1e-6, 1e-6}));
}

TEST(Odeint, HasSecondDerivativesAtRestToo) {
  const auto last = [](Array y0) {
    return odeint([](Array y, Array) { return y * (1 - y); }, y0, array({0., 3.}))[1];
  };
  const auto exact = [](Array y0) { return y0 / (y0 + (1 - y0) * std::exp(-3.)); };
  const Array starts = array({0., 0.2});
  EXPECT_TRUE(is_close(jit(vmap(hessian(last)))(starts), vmap(hessian(exact))(starts), {1e-6, 0}));
}

TEST(Odeint, KeepsTheGradientOfAFieldAtRestStable) {
  const auto total = [](Array source) {
    const auto f = [&](Array y, Array) { return 200 * (source - stencil(y)); };
    return sum(odeint(f, zeros({8}), array({0., 1.}))[1]);
  };
  EXPECT_TRUE(is_close(jit(grad(total))(zeros({8}, f64)), parabola(8), {1e-7, 0}));
}

TEST(Odeint, StepsThatOverflowDoNotReachTheGradient) {
  // The steps grow until one goes below 0, where the root is NaN.
  const auto last = [](Array k) {
    return odeint([&](Array y, Array) { return -k * sqrt(y); }, 1.0, array({0., 1.98}),
                  {.rtol = 1e-3})[1];
  };
  EXPECT_NEAR(jit(grad(last))(1.0).item<double>(), -1.98 * 0.01, 1e-3);
}

TEST(Odeint, TakesFewStepsOnAStiffProblem) {
  // Prothero and Robinson's equation, whose solution is sin(w t).
  const auto last = [](Array w, bool stiff) {
    const auto f = [&](Array y, Array t) { return -1e7 * (y - sin(w * t)) + w * cos(w * t); };
    return odeint(f, 0.0, array({0., 2.}), {.max_steps = 2000, .stiff = stiff})[1];
  };
  const auto [value, slope] = jit(value_and_grad(last))(1.0, true);
  EXPECT_NEAR(value.item<double>(), std::sin(2), 1e-7);
  EXPECT_NEAR(slope.item<double>(), 2 * std::cos(2), 1e-6);
  EXPECT_TRUE(throws([&] { last(1.0, false); }, "try .stiff = true"));
}

TEST(Odeint, ThrowsOrGivesNaNBeyondAPole) {
  const auto f = [](Array y, Array) { return y * y; };
  const Array times = array({0., 0.5, 2.});
  EXPECT_ERROR(odeint(f, 1.0, times), "it is at t = 1,");
  EXPECT_TRUE(
      is_close(odeint(f, 1.0, times, {.must_converge = false}), array({1., 2., std::nan("")})));
}

// All of them.

TEST(Solvers, TakeEmptyArrays) {
  const auto same = [](Array x) { return x; };
  const Array empty = zeros({0, 2}, f64);
  for (const auto& [value, converged, steps] :
       {cg(same, empty), gmres(same, empty), root(same, empty), least_squares(same, empty),
        minimize([](Array x) { return sum(x); }, empty)}) {
    EXPECT_TRUE(equals(value, empty));
    EXPECT_TRUE(converged.item<bool>());
  }
  EXPECT_EQ(odeint([](Array y, Array) { return y; }, empty, arange(3)).shape(), Shape({3, 0, 2}));
}

TEST(Solvers, SettleOnTheDtypeOfTheirData) {
  const auto dtype_from = [](const Array& start, const Array& a) {
    const auto solve = [&] { return root([&](Array x) { return x * x - a; }, start).value; };
    return make_ir(solve)().output_types()[0].dtype;
  };
  EXPECT_EQ(dtype_from(1.0, array(2.f)), f32);
  EXPECT_EQ(dtype_from(1, array(2.)), f64);
  EXPECT_EQ(dtype_from(ones({}), array(2.)), f64);
  EXPECT_EQ(dtype_from(array(1.), array(2.f)), f64);
}

TEST(Solvers, WorkOnComplexNumbers) {
  const Array i = to_complex(array(0.), array(1.)), x = array({1., 0.}) + i * array({2., -1.});
  const Array hermitian = 3 * eye(2, f64) + i * array({{0., 1.}, {-1., 0.}});
  const auto apply = [&](Array v) { return matmul(hermitian, v); };
  EXPECT_TRUE(is_close(cg(apply, apply(x)).value, x, {1e-10, 1e-10}));
  EXPECT_TRUE(is_close(gmres([&](Array v) { return i * v; }, ones({2}, f64)).value,
                       -i * ones({2}, f64), {1e-10, 1e-10}));
  EXPECT_TRUE(is_close(root([](Array z) { return z * z + 4; }, 1 + i).value, 2 * i, {1e-9, 1e-9}));
  const auto misfit = [&](Array phase) { return exp(i * phase) - exp(0.7 * i); };
  EXPECT_NEAR(least_squares(misfit, array(0.)).value.item<double>(), 0.7, 1e-9);
  const auto turned = [&](Array rate) {
    return imag(odeint([&](Array y, Array) { return i * rate * y; }, 1.0, array({0., 2.}))[1]);
  };
  const auto [value, slope] = value_and_grad(turned)(array(0.3));
  EXPECT_NEAR(value.item<double>(), std::sin(0.6), 1e-7);
  EXPECT_NEAR(slope.item<double>(), 2 * std::cos(0.6), 1e-6);
}

TEST(CustomLinearSolve, DifferentiatesComplexSystems) {
  const Array i = to_complex(array(0.), array(1.));
  const auto inverse = [&](Array a) {
    const auto divide = [&](auto /*apply*/, Array b) { return b / (a + i); };
    return imag(custom_linear_solve([&](Array v) { return (a + i) * v; }, array(1.), divide));
  };
  // The imaginary part of 1 / (a + i) is -1 / (a * a + 1).
  EXPECT_NEAR(grad(inverse)(array(2.)).item<double>(), 4. / 25, 1e-12);
}

TEST(Solvers, ResolveASmallUnknownBesideAHugeOne) {
  const auto equations = [](float square_of_second) {
    return [=](Array y) { return stack({y[0] - 1e6f, square(y[1]) - square_of_second}); };
  };
  const Array start = array({1e6f, 5.f}), expected = array({1e6f, 3.f});
  EXPECT_TRUE(is_close(root(equations(9), start).value, expected, {1e-5, 0}));
  EXPECT_TRUE(is_close(least_squares(equations(9), start).value, expected, {1e-5, 0}));
  EXPECT_ERROR(root(equations(-2), start), "solvers::root did not converge");

  const Array t = linspace(0, 1000, 20, {.dtype = f64});
  const auto amplitude_and_rate = jit([&](Array amplitude) {
    const auto misfit = [&](Array y) {
      return sum(square(y[0] * exp(-y[1] * t) - amplitude * exp(-0.003 * t)));
    };
    return minimize(misfit, array({amplitude / 2, array(0.001)})).value;
  });
  for (const double amplitude : {1e4, 1e6, 1e9}) {
    EXPECT_TRUE(is_close(amplitude_and_rate(amplitude), array({amplitude, 0.003}), {1e-8, 0}));
  }
}

TEST(Solvers, WorkWhereSquaredSlopesLeaveTheRangeOfTheDtype) {
  EXPECT_NEAR(minimize([](Array y) { return 1e160 * square(y - 3); }, 0.0).value.item<double>(), 3,
              1e-9);
  EXPECT_NEAR(least_squares([](Array y) { return 1e-25f * (y - 3); }, 0.f).value.item<float>(), 3,
              1e-4);
}

TEST(Odeint, StartsAStiffProblemAtAnInfiniteSlope) {
  const auto f = [](Array, Array t) { return sqrt(t); };
  EXPECT_NEAR(odeint(f, 0.0, array({0., 1.}), {.stiff = true})[1].item<double>(), 2 / 3., 1e-7);
}

TEST(Solvers, RefuseMistakes) {
  const Array x = ones({3});
  EXPECT_ERROR(cg([](Array v) { return v + 1; }, x), "the operator must be linear");
  EXPECT_ERROR(gmres([](Array v) { return v * v; }, 4 * x), "the operator must be linear");
  EXPECT_ERROR(odeint([](Array y, Array) { return y; }, x, zeros({2}, c64)), "must be real");
  EXPECT_ERROR(random::multivariate_normal(random::key(0), zeros({2}, c64), eye(2)),
               "must be real");
  EXPECT_ERROR(cg([](Array v) { return v[0]; }, x), "gives f32[] for f32[3]");
  EXPECT_ERROR(root([](Array v) { return v[0]; }, x), "1 numbers for 3 unknowns");
  EXPECT_ERROR(minimize([](Array v) { return v; }, x), "must give a float scalar");
  EXPECT_ERROR(gmres([](Array v) { return v; }, x, {.rtol = -1}), "rtol is -1");
  EXPECT_ERROR(odeint([](Array y, Array) { return y; }, x, zeros({0})), "not f32[0]");
}

}  // namespace
}  // namespace weft::testing
