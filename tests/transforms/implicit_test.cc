// What the solvers are built on: linear solves that carry their operator, loops whose transpose
// recomputes, and checks that carry values.
#include <cmath>
#include <string>
#include <tuple>
#include <utility>

#include "tests/support/expect.h"

namespace weft::testing {
namespace {

Array matrix() { return array({{4., 1., 0.}, {2., 5., 1.}, {0., -1., 3.}}); }
Array side() { return array({1., 2., 3.}); }

/// Richardson's iteration, which reverse mode could not go through.
constexpr auto kRelax = [](auto apply, Array b) {
  return while_loop([&](Array x) { return max(abs(b - apply(x))) > 1e-14 * max(abs(b)); },
                    [&](Array x) { return x + 0.2 * (b - apply(x)); }, zeros_like(b));
};

Array relaxed(Array a, Array b) {
  return custom_linear_solve([&](Array v) { return matmul(a, v); }, b, kRelax, kRelax);
}

TEST(CustomLinearSolve, HasTheDerivativesOfADirectSolve) {
  const auto along = [](Array (*solve)(Array, Array)) {
    return [=](Array s) { return sum(sin(solve(matrix() + s * triu(matrix()), s * side()))); };
  };
  const auto mine = along(relaxed);
  const auto direct = along([](Array a, Array b) { return linalg::solve(a, b); });
  const Array s = array({0.1, 0.3});
  EXPECT_TRUE(is_close(jit(vmap(grad(mine)))(s), vmap(grad(direct))(s), {1e-11, 0}));
  EXPECT_TRUE(is_close(grad(jacfwd(grad(mine)))(0.2), grad(grad(grad(direct)))(0.2), {1e-10, 0}));
}

TEST(CustomLinearSolve, IsLinearInTheSideAndTransposesADirectSolver) {
  const Array a = matrix();
  const auto direct = [&](auto /*apply*/, Array b) { return linalg::solve(a, b); };
  const auto solve = [&](Array b) {
    return custom_linear_solve([&](Array v) { return matmul(a, v); }, b, direct);
  };
  EXPECT_TRUE(
      is_close(linear_transpose(solve, side())(side()), linalg::solve(a.T(), side()), kClose64));
}

TEST(CustomLinearSolve, SaysWhatItCannotDo) {
  const auto total = [](Array b) {
    return sum(custom_linear_solve([](Array v) { return matmul(matrix(), v); }, b, kRelax));
  };
  EXPECT_NEAR(jvp(total, side(), side()).second.item<double>(), total(side()).item<double>(),
              1e-12);
  EXPECT_TRUE(throws([&] { grad(total)(side()); }, "no such derivative"));
  EXPECT_ERROR(custom_linear_solve([](Array v) { return v[0]; }, side(), kRelax),
               "f64[] for f64[3]");
}

TEST(CustomLinearSolve, KeepsItsDerivativesInText) {
  const ir::Program program = ir::parse(format_as(make_ir(relaxed)(matrix(), side())));
  const auto parsed = [&](Array a) { return sum(eval(program, {a, side()})[0]); };
  const auto direct = [](Array a) { return sum(linalg::solve(a, side())); };
  EXPECT_TRUE(is_close(grad(parsed)(matrix()), grad(direct)(matrix()), {1e-11, 0}));
}

/// Takes `steps` steps of x = x * (1 + rate / 4096) + 1.
Array compounded(Array rate, Array steps) {
  using State = std::pair<Array, Array>;
  return while_loop([&](State s) { return s.first < steps; },
                    [&](State s) { return State{s.first + 1, s.second * (1 + rate / 4096) + 1}; },
                    State{0, zeros({}, f64)}, {.max_steps = unlimited})
      .second;
}

/// The first two derivatives of that in `rate`, at 1.
std::pair<double, double> compounded_slopes(int steps) {
  constexpr double kShare = 1. / 4096;
  double x = 0, first = 0, second = 0;
  for (int i = 0; i < steps; ++i) {
    second = second * (1 + kShare) + 2 * first * kShare;
    first = first * (1 + kShare) + x * kShare;
    x = x * (1 + kShare) + 1;
  }
  return {first, second};
}

TEST(UnlimitedLoop, GoesBackOverAnyNumberOfSteps) {
  const auto first = jit(grad(compounded));
  const auto second = jit(grad(grad(compounded)));
  for (const int steps : {0, 1, 63, 64, 65, 129, 4096, 4161}) {
    const auto [slope, curvature] = compounded_slopes(steps);
    EXPECT_NEAR(first(1.0, steps).item<double>(), slope, 1e-11 * slope) << steps;
    if (steps < 200) EXPECT_NEAR(second(1.0, steps).item<double>(), curvature, 1e-11 * curvature);
  }
}

TEST(UnlimitedLoop, LetsRowsDifferInTheirSteps) {
  const Array steps = array({70, 0, 5}), rates = ones({3}, f64);
  const Array expected = array({compounded_slopes(70).first, 0., compounded_slopes(5).first});
  EXPECT_TRUE(is_close(vmap(grad(compounded))(rates, steps), expected, kClose64));
  const auto total = [&](Array r) { return sum(vmap(compounded)(r, steps)); };
  EXPECT_TRUE(is_close(grad(total)(rates), expected, kClose64));
}

TEST(Check, ShowsTheValuesOfTheFirstElementThatFails) {
  const auto f = [](Array x) {
    ir::kCheck({"{} is not below {}"})({x < 3, x, array(3)});
    return x;
  };
  const Array x = array({1.f, 4.5f, 7.f});
  EXPECT_TRUE(throws([&] { f(x[2]); }, "7 is not below 3"));
  EXPECT_TRUE(throws([&] { jit(vmap(f))(x); }, "4.5 is not below 3"));
  EXPECT_TRUE(throws([&] { jit([&](Array v) { return sequential_map(f, v); })(x); }, "4.5 is not"));
  EXPECT_TRUE(equals(jit(grad(f))(x[0]), array(1.f)));
  EXPECT_ERROR(ir::kCheck({"{} {}"})({x < 3, x[0]}), "must have the shape of the condition");
  EXPECT_ERROR(ir::kCheck({"{}"})({x < 3, x, x}), "needs a {} for each of its 2 values");
}

}  // namespace
}  // namespace weft::testing
