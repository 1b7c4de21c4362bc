// The front ends of differentiation, and its answers at the edges.

#include <cmath>
#include <limits>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <gtest/gtest.h>

#include "tests/support/expect.h"
#include "weft/weft.h"

namespace weft::testing {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInf = std::numeric_limits<float>::infinity();
constexpr Tolerance kTight{1e-6, 0};

Array floats(const detail::NestedList& values) { return array(values, f32); }

/// `f`, with the arrays of its result flattened and joined, as f32.
template <class F>
auto joined(F f) {
  return [f](const auto& x, const auto& y) {
    std::vector<Array> leaves = tree_leaves(f(x, y));
    for (Array& leaf : leaves) leaf = ravel(leaf).astype(f32);
    return concatenate(leaves);
  };
}

// The answers of JAX, or of mathematics where JAX has a quirk.

TEST(Semantics, AdTies) {
  EXPECT_TRUE(gives(grad(max), {floats({3, 1, 3})}, floats({0.5, 0, 0.5})));
  EXPECT_TRUE(gives(grad(max), {floats({1, kNan})}, floats({kNan, kNan})));
  const auto both = joined(grad<0, 1>(maximum));
  EXPECT_TRUE(gives(both, {floats(1), floats(1)}, floats({0.5, 0.5})));
  EXPECT_TRUE(gives(both, {floats(kNan), floats(1)}, floats({0, 0})));
}

TEST(Semantics, AdKinks) {
  const Array zero = floats(0);
  EXPECT_TRUE(gives(grad(nn::relu), {zero}, floats(0)));
  EXPECT_TRUE(gives(grad(abs), {zero}, floats(1)));
  EXPECT_TRUE(gives(grad([](Array x) { return clip(x, 0, 1); }), {zero}, floats(0.5)));
  // `lax.clamp` chooses a bound at a tie, where `clip` shares the slope.
  const auto clamp = [](Array x) { return where(x <= 0, 0, where(x >= 1, 1, x)); };
  EXPECT_TRUE(gives(vmap(grad(clamp)), {floats({0, 0.5, 1})}, floats({0, 1, 0})));
  EXPECT_TRUE(gives(grad(floor), {zero}, floats(0)));
  EXPECT_TRUE(gives(grad(sqrt), {zero}, floats(kInf)));
}

TEST(Semantics, AdPowZero) {
  EXPECT_TRUE(gives(grad([](Array x) { return pow(x, 0); }), {floats(0)}, floats(0)));
  EXPECT_TRUE(gives(grad([](Array x, Array n) { return sum(pow(x, n)); }),
                    {floats(0), array({0, 1, 2})}, floats(1)));
  EXPECT_TRUE(gives(joined(vmap(grad<0, 1>(pow))), {floats({0, 0, 0, -2}), floats({0, 1, 2, 2})},
                    floats({0, 1, 0, -4, 0, 0, 0, kNan}), kTight));
}

TEST(Semantics, AdWhereNan) {
  const auto naive = [](Array x) { return where(x > 0, log(x), 0); };
  const auto guarded = [](Array x) { return where(x > 0, log(where(x > 0, x, 1)), 0); };
  EXPECT_TRUE(gives(grad(naive), {floats(0)}, floats(kNan)));
  EXPECT_TRUE(gives(grad(guarded), {floats(0)}, floats(0)));
  EXPECT_TRUE(gives(jacfwd(naive), {floats(0)}, floats(0)));
}

TEST(Semantics, AdZeroTimesInf) {
  const Array zero = floats(0);
  const auto plain_norm = [](Array x) { return sqrt(sum(x * x)); };
  EXPECT_TRUE(gives(grad(plain_norm), {floats({0, 0})}, floats({kNan, kNan})));
  EXPECT_TRUE(gives([](Array x) { return jvp(sqrt, x, x).second; }, {zero}, floats(kNan)));
  EXPECT_TRUE(gives(grad([](Array x) { return x + sqrt(stop_gradient(x)); }), {zero}, floats(1)));
  EXPECT_TRUE(gives(grad([](Array x) { return std::pair(x, sqrt(x)).first; }), {zero}, floats(1)));
}

TEST(Semantics, AdLogsumexp) {
  EXPECT_TRUE(gives(vmap(grad(logsumexp)), {floats({{-kInf, 0}, {-kInf, -kInf}, {1000, 1000}})},
                    floats({{0, 1}, {0, 0}, {0.5, 0.5}}), kTight));
  EXPECT_TRUE(gives(grad([](Array x) { return nn::log_softmax(x)[0]; }), {floats({0, -kInf})},
                    floats({0, 0}), kTight));
}

TEST(Semantics, AdSaturation) {
  const Array x = floats({-200, 0, 200});
  EXPECT_TRUE(gives(vmap(grad(nn::sigmoid)), {x}, floats({0, 0.25, 0}), kTight));
  EXPECT_TRUE(gives(vmap(grad(nn::softplus)), {x}, floats({0, 0.5, 1}), kTight));
  EXPECT_TRUE(gives(vmap(grad(tanh)), {x}, floats({0, 1, 0}), kTight));
  EXPECT_TRUE(gives(vmap(grad([](Array v) { return 1 / (1 + exp(-v)); })), {x},
                    floats({kNan, 0.25, 0}), kTight));
}

TEST(Semantics, AdProdZero) {
  EXPECT_TRUE(
      gives(vmap(grad(prod)), {floats({{2, 0, 3}, {0, 0, 3}})}, floats({{0, 6, 0}, {0, 0, 0}})));
}

TEST(Semantics, AdDivideRange) {
  const auto both = joined(grad<0, 1>(divide));
  EXPECT_TRUE(gives(both, {floats(1e30), floats(1e30)}, floats({1e-30, -1e-30}), kTight));
  EXPECT_TRUE(gives(both, {floats(1e-30), floats(1e-30)}, floats({1e30, -1e30}), kTight));
}

TEST(Semantics, AdLayout) {
  const auto permuted = [](Array x) {
    return sum(transpose(x, {1, 2, 0}) * arange(6, f32).reshape({2, 1, 3}));
  };
  EXPECT_TRUE(
      gives(grad(permuted), {ones({3, 2, 1})}, floats({0, 3, 1, 4, 2, 5}).reshape({3, 2, 1})));
  const auto strided = [](Array x) { return matmul(x[slice(none, none, -2)], floats({1, 2})); };
  EXPECT_TRUE(gives(grad(strided), {zeros({4})}, floats({0, 2, 0, 1})));
}

TEST(Semantics, AdPad) {
  // A negative width is a slice here.
  const auto f = [](Array x, Array v) {
    return detail::bind_one(ir::kPad({{0}, {2}, {1}}), {x, v})[slice(1, none)];
  };
  const auto pulled = [&](Array x, Array v) {
    return vjp(f, x, v).second(floats({1, 2, 4, 8, 16, 32}));
  };
  EXPECT_TRUE(gives(f, {floats({1, 2, 3}), floats(9)}, floats({9, 2, 9, 3, 9, 9})));
  EXPECT_TRUE(gives(joined(pulled), {floats({1, 2, 3}), floats(9)}, floats({0, 2, 8, 53})));
}

TEST(Semantics, AdNested) {
  const auto reverse = [](Array x) { return x * grad([&](Array y) { return x + y; })(floats(1)); };
  const auto forward = [](Array x) { return x * jacfwd([&](Array y) { return x * y; })(x); };
  EXPECT_TRUE(gives(grad(reverse), {floats(1)}, floats(1)));
  EXPECT_TRUE(gives(jacfwd(forward), {floats(3)}, floats(6)));
}

TEST(Semantics, AdBroadcast) {
  const auto slopes = grad<0, 1, 2>([](Array a, Array b, Array) { return sum(a * b); });
  const std::tuple x(floats({{1}, {2}}), array({1, 2, 3}, f16), floats({5, 5}));
  for (const auto& [a, b, c] : {std::apply(slopes, x), std::apply(jit(slopes), x)}) {
    EXPECT_TRUE(equals(a, floats({{6}, {6}})));
    EXPECT_TRUE(equals(b, array({3, 3, 3}, f16)));
    EXPECT_TRUE(equals(c, floats({0, 0})));
  }
}

TEST(Semantics, AdNonFloat) {
  EXPECT_TRUE(gives(grad([](Array x) { return x * x.astype(i32); }), {floats(2.5)}, floats(2)));
  EXPECT_ERROR(grad([](Array n) { return n * 1.0; })(array(1)), "i32[], which is not a float");
  EXPECT_ERROR(jit(grad([](Array n) { return n * 1.0; }))(array(1)), "which is not a float");
  EXPECT_ERROR(grad(sin)(floats({1})), "must give a float scalar, but gives f32[1]");
  EXPECT_ERROR(jit(grad(sin))(floats({1})), "must give a float scalar, but gives f32[1]");
}

TEST(Semantics, IdxGatherGrad) {
  const auto f = [](Array x) { return sum(x[array({0, 0, 5})]); };
  const Array x = floats({10, 20, 30});
  EXPECT_TRUE(gives(f, {x}, floats(50)));
  EXPECT_TRUE(gives(grad(f), {x}, floats({2, 0, 1})));
  EXPECT_TRUE(gives(jacfwd(f), {x}, floats({2, 0, 1})));
}

TEST(Semantics, IdxScatterGrad) {
  const Array x = floats({1, 1}), i = array({0, 0});
  const auto set = [&](Array a, Array v) { return sum(a.at(i).set(v)); };
  const auto greatest = [&](Array a, Array v) { return sum(a.at(i).max(v)); };
  const auto multiply = [&](Array v) { return sum(x.at(i).multiply(v)); };
  EXPECT_TRUE(gives(joined(grad<0, 1>(set)), {x, floats({2, 3})}, floats({0, 1, 0, 1})));
  EXPECT_TRUE(gives(joined(grad<0, 1>(greatest)), {x, x}, floats({1, 3, 1, 1}) / 3, kTight));
  EXPECT_TRUE(throws([&] { grad(multiply)(floats({2, 3})); }, "unique indices"));
  EXPECT_TRUE(throws([&] { jit(grad(multiply))(floats({2, 3})); }, "unique indices"));
}

TEST(Semantics, IdxClipGrad) {
  const auto f = [](Array u) {
    return sum(floats({1, 2, 3}).at(array({0, 8})).max(u, {.mode = "clip"}));
  };
  EXPECT_TRUE(gives(f, {floats({5, 5})}, floats(12)));
  EXPECT_TRUE(gives(f, {floats({5, 6})}, floats(13)));
  EXPECT_TRUE(gives(grad(f), {floats({5, 5})}, floats({1, 1})));
}

// The front ends.

struct Line {
  Array slope, offset;
  int degree = 1;
};

Array height(const Line& line, Array x) { return pow(x, line.degree) * line.slope + line.offset; }

TEST(Grad, OfANumberKeepsItsPrecision) {
  EXPECT_TRUE(is_close(grad(sin)(3.0), array(std::cos(3.0)), {1e-15, 0}));
  EXPECT_TRUE(is_close(grad(grad(grad(sin)))(3.0), array(-std::cos(3.0)), {1e-15, 0}));
  EXPECT_EQ(grad(sin)(3.0f).dtype(), f32);
}

TEST(Grad, GivesATreeLikeItsArgument) {
  const auto [y, slopes] = value_and_grad(height)(Line{floats(2), floats(1), 2}, 3);
  EXPECT_TRUE(equals(y, floats(19)));
  EXPECT_TRUE(equals(slopes.slope, floats(9)));
  EXPECT_TRUE(equals(slopes.offset, floats(1)));
  EXPECT_EQ(slopes.degree, 2);
}

TEST(Grad, ChoosesArgumentsInTheOrderGiven) {
  const auto f = [](Array x, const std::string& name, double scale, Array y) {
    return scale * static_cast<double>(name.size()) * x * y * y;
  };
  const auto [dy, dx] = grad<3, 0>(f)(2.0, std::string("ab"), 0.5, 3.0);
  EXPECT_EQ(dy.item<double>(), 12);
  EXPECT_EQ(dx.item<double>(), 9);
  EXPECT_EQ(grad<1>(multiply)(2.0, 3.0).item<double>(), 2);
}

TEST(Grad, PassesAuxiliaryResultsThrough) {
  const auto f = [](Array x) { return std::pair(sum(x * x), Line{sqrt(x), argmax(x), 7}); };
  const auto [gradient, aux] = grad(f)(floats({0, 4}));
  EXPECT_TRUE(equals(gradient, floats({0, 8})));
  EXPECT_TRUE(equals(aux.slope, floats({0, 2})));
  EXPECT_TRUE(equals(aux.offset, array(1)));
  EXPECT_EQ(aux.degree, 7);
  EXPECT_TRUE(equals(value_and_grad(f)(floats({0, 4})).first.first, floats(16)));
  // An enclosing derivative sees through the auxiliary result.
  const auto outer = [&](Array x) { return sum(grad(f)(x).second.slope); };
  EXPECT_TRUE(gives(grad(outer), {floats({1, 4})}, floats({0.5, 0.25})));
}

TEST(Grad, FollowsOrdinaryControlFlow) {
  const auto f = [](Array x) {
    Array y = x;
    while (y < 10) y *= x;
    return x.item<double>() > 3 ? -y : y;
  };
  EXPECT_EQ(grad(f)(2.0).item<double>(), 32);
  EXPECT_EQ(grad(grad(f))(4.0).item<double>(), -2);
  EXPECT_EQ(jacfwd(f)(2.0).item<double>(), 32);
}

TEST(Grad, KeepsItsOwnCopyOfAMutableFunction) {
  const auto slope = grad([calls = std::make_unique<int>(0), scale = 0](auto x) mutable {
    return ++*calls * ++scale * x;
  });
  EXPECT_EQ(slope(1.0).item<double>(), 1);
  EXPECT_EQ(slope(1.0).item<double>(), 4);
}

TEST(Grad, OfAConstantOrAnEmptyArrayIsZero) {
  EXPECT_TRUE(gives(grad([](Array) { return 2.0; }), {ones({2})}, zeros({2})));
  EXPECT_TRUE(gives(grad(sum), {ones({0, 3})}, zeros({0, 3})));
}

TEST(Grad, HandlesALongChain) {
  const auto f = [](Array x) {
    for (int i = 0; i < 20'000; ++i) x = -x;
    return x;
  };
  EXPECT_EQ(grad(f)(1.0).item<double>(), 1);
}

TEST(Grad, RunsAnEffectOnceOnThePrimal) {
  std::vector<double> seen;
  const auto record = std::make_shared<const std::function<void(std::span<const ir::View>)>>(
      [&](std::span<const ir::View> x) { seen.push_back(*x[0].as<double>()); });
  const auto f = [&](Array x) {
    detail::bind_all(ir::kCallback({{"record", record}}), {&x, 1});
    return x * x * x;
  };
  EXPECT_EQ(grad(grad(f))(2.0).item<double>(), 12);
  EXPECT_TRUE(equals(vmap(grad(f))(array({3., 4.})), array({27., 48.})));
  EXPECT_EQ(seen, (std::vector{2., 3., 4.}));
}

TEST(Grad, TransposedEquationsKeepTheirLines) {
  const unsigned line = Location::current().line() + 1;
  const auto f = [](Array x, Array w) { return sum(tanh(matmul(x, w))[slice(1, none)]); };
  const ir::Program program = make_ir(grad<1>(f))(ones({4, 3}), ones({3, 2}));
  std::string names;
  for (const ir::Equation& equation : program.equations()) {
    if (equation.op.is(ir::kConstant)) continue;
    EXPECT_EQ(equation.location.line(), line) << equation.op.name();
    names += std::string(equation.op.name()) + " ";
  }
  EXPECT_EQ(names,
            "dot tanh add abs neg logistic mul sub mul slice reduce_sum broadcast pad mul dot ");
}

TEST(Grad, NamesMistakes) {
  Array leaked;
  grad([&](Array x) { return leaked = x; })(1.0);
  EXPECT_ERROR(leaked + 1, "leaked");
  EXPECT_ERROR(grad(sin)(Array()), "");
  EXPECT_ERROR(grad([](Array x) { return x > 0; })(1.0), "gives bool[]");
}

TEST(Jvp, TakesTreesAndTuples) {
  const auto [y, dy] = jvp(sin, floats(0), 2);
  EXPECT_TRUE(equals(y, floats(0)));
  EXPECT_TRUE(equals(dy, floats(2)));
  EXPECT_EQ(jvp(pow, std::tuple(2.0, 3.0), std::tuple(1.0, 0.0)).second.item<float>(), 12);
  const Line line{floats(2), floats(1)}, direction{floats(1), floats(10)};
  EXPECT_TRUE(equals(jvp(height, std::tuple(line, floats(3)), std::tuple(direction, 100)).second,
                     floats(213)));
}

TEST(Jvp, IntegersHaveZeroTangents) {
  const auto f = [](Array x, Array n) { return std::pair(x * n, n + 1); };
  const auto [dx, dn] = jvp(f, std::tuple(floats(2), array(3)), std::tuple(1, 1)).second;
  EXPECT_TRUE(equals(dx, floats(3)));
  EXPECT_TRUE(equals(dn, array(0)));
  EXPECT_TRUE(equals(std::get<1>(vjp(f, floats(2), array(3)).second({1, 1})), array(0)));
}

TEST(Jvp, RefusesTangentsThatDoNotFit) {
  const auto first = [](const std::vector<Array>& x) { return x[0]; };
  EXPECT_ERROR(jvp(sin, ones({2}), ones({3})), "of f32[2] must have that shape and dtype");
  EXPECT_ERROR(jvp(sin, ones({2}, f32), ones({2}, f64)), "but is f64[2]");
  EXPECT_ERROR(jvp(first, std::vector<Array>{1.0}, {1.0, 2.0}), "structure");
  EXPECT_ERROR(vjp(sin, ones({2})).second(ones({3})), "the cotangent of f32[2]");
  EXPECT_ERROR(linearize(sin, ones({2})).second(1.0), "the tangent of f32[2]");
}

TEST(Linearize, RunsTheFunctionOnce) {
  int calls = 0;
  const auto f = [&](Array x, Array y) { return ++calls, std::tuple(x * y, floor(x)); };
  const auto [values, derivative] = linearize(f, floats({1, 2}), floats(3));
  EXPECT_TRUE(equals(std::get<0>(values), floats({3, 6})));
  EXPECT_TRUE(gives(joined(derivative), {floats({1, 0}), floats(10)}, floats({13, 20, 0, 0})));
  EXPECT_EQ(calls, 1);
}

TEST(Vjp, PullbacksCanBeTransformed) {
  const auto pullback = vjp(square, floats({1, 2})).second;
  EXPECT_TRUE(gives(vmap(pullback), {eye(2)}, floats({{2, 0}, {0, 4}})));
  EXPECT_TRUE(gives(jacrev(pullback), {ones({2})}, floats({{2, 0}, {0, 4}})));
}

TEST(LinearTranspose, TransposesWhatIsLinear) {
  const auto f = [](Array x) { return cumsum(matmul(floats({{1, 2}, {3, 4}}), x) / 2); };
  EXPECT_TRUE(gives(linear_transpose(f, zeros({2})), {floats({0, 1})}, floats({2, 3})));
  const auto twice = linear_transpose(linear_transpose(f, zeros({2})), zeros({2}));
  EXPECT_TRUE(gives(twice, {floats({2, 4})}, floats({5, 16})));
  const auto [x, y] = linear_transpose(subtract, zeros({2}), floats(0))(floats({1, 2}));
  EXPECT_TRUE(equals(x, floats({1, 2})));
  EXPECT_TRUE(equals(y, floats(-3)));
}

TEST(LinearTranspose, RefusesWhatIsNot) {
  EXPECT_ERROR(linear_transpose([](Array x) { return sin(x); }, 1.0)(1.0), "`sin`");
  EXPECT_ERROR(linear_transpose([](Array x) { return x * x; }, 1.0)(1.0), "not linear");
  EXPECT_ERROR(linear_transpose([](Array x) { return 1 / x; }, 1.0)(1.0), "not linear");
  EXPECT_ERROR(linear_transpose([](Array x) { return x + 1; }, 1.0)(1.0), "not linear");
  EXPECT_ERROR(linear_transpose([](Array x) { return where(x > 0, x, 0); }, 1.0)(1.0), "linear");
}

TEST(Jacobian, HasTheResultsAxesFirst) {
  const auto f = [](Array x) { return stack({x[0] * x[1], x[1], 5 * x[2]}).reshape({3, 1}); };
  const Array expected = floats({{{2, 1, 0}}, {{0, 1, 0}}, {{0, 0, 5}}});
  EXPECT_TRUE(gives(jacfwd(f), {floats({1, 2, 3})}, expected));
  EXPECT_TRUE(gives(jacrev(f), {floats({1, 2, 3})}, expected));
  EXPECT_TRUE(gives(jacfwd(sum), {zeros({0})}, zeros({0})));
  EXPECT_TRUE(gives(jacrev(sin), {zeros({0})}, zeros({0, 0})));
}

TEST(Jacobian, OfTrees) {
  const Line line{floats({2, 3}), floats(5)};
  const auto to_tree = [](const Line& p) { return std::pair(p.slope * p.offset, sum(p.slope)); };
  for (const std::vector<Line>& rows : {jacfwd(to_tree)(line), jacrev(to_tree)(line)}) {
    ASSERT_EQ(rows.size(), 2);
    EXPECT_TRUE(equals(rows[0].slope, floats({{5, 0}, {0, 5}})));
    EXPECT_TRUE(equals(rows[0].offset, floats({2, 3})));
    EXPECT_TRUE(equals(rows[1].slope, floats({1, 1})));
    EXPECT_TRUE(equals(rows[1].offset, floats(0)));
  }
  const Line to_array = jacrev(height)(line, 7);
  EXPECT_TRUE(equals(to_array.offset, floats({1, 1})));
  const Line from_array = jacfwd([](Array x) { return Line{x * x, sum(x)}; })(floats({3}));
  EXPECT_TRUE(equals(from_array.slope, floats({{6}})));
  EXPECT_TRUE(equals(from_array.offset, floats({1})));
}

TEST(Hessian, OfArraysAndOfSeveralArguments) {
  EXPECT_TRUE(gives(hessian(prod), {floats({2, 0, 3})}, floats({{0, 3, 0}, {3, 0, 2}, {0, 2, 0}})));
  const auto f = [](Array x, Array y) { return x * x * y; };
  EXPECT_TRUE(gives(joined(hessian<0, 1>(f)), {floats(3), floats(5)}, floats({10, 6, 6, 0})));
}

TEST(StopGradient, StopsEveryOrderAndTakesTrees) {
  const auto f = [](Array x) { return x * x * stop_gradient(Line{x, x}).slope; };
  EXPECT_TRUE(gives(grad(grad(f)), {floats(3)}, floats(6)));
  EXPECT_TRUE(gives(grad(jit(f)), {floats(3)}, floats(18)));
}

TEST(CheckGrads, PassesWhatIsRightInEachDtype) {
  const auto f = [](Array x, Array y) { return tanh(matmul(x, y)) * sum(x); };
  for (const DType dtype : {f16, bf16, f32, f64}) {
    const Array x = linspace(-1, 1, 6, dtype).reshape({2, 3});
    EXPECT_NO_THROW(check_grads(f, std::tuple(x, x[0]), {.order = 2}));
  }
}

TEST(CheckGrads, CatchesWhatIsWrong) {
  const auto first_wrong = [](Array x) { return x * stop_gradient(x); };
  // This is x * x, and so is its slope, but its curvature is 0.
  const auto second_wrong = [](Array x) { return (2 * x - stop_gradient(x)) * stop_gradient(x); };
  EXPECT_ERROR(check_grads(first_wrong, floats({1, 2})), "jvp of the function gives");
  EXPECT_ERROR(check_grads(first_wrong, 2.0, {.modes = {"rev"}}), "vjp of the function gives");
  EXPECT_NO_THROW(check_grads(second_wrong, 2.0));
  EXPECT_ERROR(check_grads(second_wrong, 2.0, {.order = 2}), "jvp of jvp of the function");
  EXPECT_ERROR(check_grads(sin, 2.0, {.order = 0}), "at least 1");
  EXPECT_ERROR(check_grads(sin, 2.0, {.modes = {"up"}}), "fwd");
  EXPECT_ERROR(check_grads(sin, array(2)), "no argument is a float");
}

}  // namespace
}  // namespace weft::testing
