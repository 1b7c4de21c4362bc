// custom_jvp, custom_vjp and checkpoint. The rules here are not the true derivatives, so a test
// fails if a transformation loses one.

#include <cmath>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "tests/support/expect.h"
#include "weft/core/execute/executable.h"

namespace weft::testing {
namespace {

using Pair = std::pair<Array, Array>;
using Function = std::function<Array(const Array&)>;

const bool kHasDevices = (set_cpu_device_count(3), true);

Array twice(const Array& x) { return 2 * x; }

// Both double their argument, and claim the slope x * x.

Array with_jvp(const Array& x) {
  return custom_jvp(
      twice, [](const Array& v, const Array& dv) { return Pair(with_jvp(v), v * v * dv); })(x);
}

Array with_vjp(const Array& x) {
  return custom_vjp(
      twice, [](const Array& v) { return Pair(with_vjp(v), v * v); },
      [](const Array& slope, const Array& dy) { return slope * dy; })(x);
}

Function summed(const Function& f) {
  return [f](const Array& x) { return sum(f(x)); };
}

class CustomRule : public ::testing::TestWithParam<Array (*)(const Array&)> {};
INSTANTIATE_TEST_SUITE_P(BothKinds, CustomRule, ::testing::Values(with_jvp, with_vjp),
                         [](const auto& info) { return info.index == 0 ? "Jvp" : "Vjp"; });

TEST_P(CustomRule, SurvivesEveryTransformation) {
  NEEDS_DEVICES(3);
  const Function f = GetParam();
  const Function branched = [&](const Array& v) { return cond(v > 0, f, negative, v); };
  const Function looped = [&](const Array& xs) { return sequential_map(f, xs); };
  const Array x = array({1.f, 2.f, 3.f});
  for (const Function& rows :
       std::vector<Function>{f, jit(f), vmap(f), vmap(jit(f)), jit(vmap(f)), looped, pmap(f),
                             checkpoint(f), vmap(branched)}) {
    EXPECT_TRUE(equals(rows(x), 2 * x));
    EXPECT_TRUE(gives(grad(summed(rows)), {x}, x * x));
    EXPECT_TRUE(equals(jit(grad(summed(grad(summed(rows)))))(x), 2 * x));
  }
  EXPECT_TRUE(gives(vmap(grad(f)), {x}, x * x));
  EXPECT_TRUE(equals(pmap(grad(f))(x), x * x));
}

TEST_P(CustomRule, AppliesAgainToItsOwnResult) {
  // The derivative of f * f is 2 f x^2 = 4 x^3, and the rule makes that of 2 f x^2 be 2 x^4 + 8
  // x^2.
  const Function f = [](const Array& x) { return square(GetParam()(x)); };
  EXPECT_TRUE(gives(grad(grad(f)), {array(2.f)}, array(64.f)));
  EXPECT_TRUE(gives(grad(grad(jit(f))), {array(2.f)}, array(64.f)));
}

TEST_P(CustomRule, DoesNotDefeatTheCacheOfExecutables) {
  const Function f = summed([](const Array& xs) { return sequential_map(GetParam(), xs); });
  f(ones({5})), grad(f)(ones({5}));
  const std::int64_t compiled = detail::compile_count();
  EXPECT_TRUE(equals(f(full({5}, 2.f)), array(20.f)));
  EXPECT_TRUE(equals(grad(f)(full({5}, 2.f)), full({5}, 4.f)));
  EXPECT_EQ(detail::compile_count(), compiled);
}

TEST(CustomJvp, ServesForwardMode) {
  const auto slope = [](const Array& x) { return jvp(jit(with_jvp), x, ones({2})).second; };
  EXPECT_TRUE(gives(slope, {array({2.f, 3.f})}, array({4.f, 9.f})));
  EXPECT_TRUE(gives(hessian(with_jvp), {array(3.f)}, array(6.f)));
}

TEST(CustomJvp, TakesSeveralArgumentsOfWhichSomeAreMapped) {
  const auto straight_through =
      custom_jvp([](const Array& value, const Array&) { return value; },
                 [](const Array& value, const Array&, const Array& dvalue, const Array& dproxy) {
                   return Pair(value, dvalue + 10 * dproxy);
                 });
  const auto f = [&](const Array& value, const Array& proxies) {
    return sum(vmap(straight_through, {.in_axes = {none, 0}})(value, proxies));
  };
  EXPECT_TRUE(gives(grad<0>(f), {array(1.f), ones({3})}, array(3.f)));
  EXPECT_TRUE(gives(grad<1>(f), {array(1.f), ones({3})}, full({3}, 10.f)));
}

TEST(CustomJvp, ALinearFunctionCanBeItsOwnRule) {
  struct Doubling {
    static Array of(const Array& x) {
      return custom_jvp(twice,
                        [](const Array& v, const Array& dv) { return Pair(of(v), of(dv)); })(x);
    }
  };
  EXPECT_TRUE(gives(grad(Doubling::of), {array(5.f)}, array(2.f)));
}

TEST(CustomRules, MayBranchInCppUnderGrad) {
  const auto magnitude = [](const Array& x) { return x > 0 ? x : -x; };
  const auto forward = custom_jvp(magnitude, [&](const Array& x, const Array& dx) {
    return Pair(magnitude(x), x > 0 ? 3 * dx : 5 * dx);
  });
  const auto backward = custom_vjp(
      magnitude, [=](const Array& x) { return Pair(magnitude(x), x); },
      [](const Array& x, const Array& dy) { return x * dy > 0 ? 3.0 : 5.0; });
  EXPECT_EQ(grad(forward)(1.0).item<double>(), 3);
  EXPECT_EQ(grad(forward)(-1.0).item<double>(), 5);
  EXPECT_EQ(grad(backward)(1.0).item<double>(), 3);
  EXPECT_EQ(grad(backward)(-1.0).item<double>(), 5);
}

TEST(CustomRules, MayCaptureTracersThatAreNotDifferentiated) {
  const auto f = [](const Array& x, const Array& limit) {
    const auto clip_gradient = custom_vjp(
        [](const Array& v) { return v; }, [](const Array& v) { return std::pair{v, none}; },
        [limit](None, const Array& dy) { return minimum(dy, limit); });
    const auto scale = custom_jvp(
        [=](const Array& v) { return v * limit; },
        [=](const Array& v, const Array& dv) { return Pair(v * limit, dv * (limit + 1)); });
    return 5 * clip_gradient(x) + scale(x);
  };
  const auto total = [&](const Array& x, const Array& limits) { return sum(vmap(f)(x, limits)); };
  const Array limits = array({1.f, 9.f}), slopes = array({3.f, 15.f});
  EXPECT_TRUE(gives(grad(total), {ones({2}), limits}, slopes));
  EXPECT_TRUE(gives(grad(jit(total)), {ones({2}), limits}, slopes));
  EXPECT_TRUE(gives(vmap(grad(f)), {ones({2}), limits}, slopes));
  EXPECT_TRUE(throws([&] { grad<0, 1>(f)(1.f, 2.f); }, "pass that value as an argument"));
}

TEST(CustomVjp, TakesTreesAndNoneForAGradient) {
  struct Layer {
    Array w, b;
  };
  const auto apply = [](const Layer& layer, const Array& x, const Array& n) {
    return layer.w * x + layer.b * n;
  };
  const auto f = custom_vjp(
      apply,
      [=](const Layer& layer, const Array& x, const Array& n) {
        return std::pair{apply(layer, x, n), std::tuple{layer, x}};
      },
      [](const std::tuple<Layer, Array>& saved, const Array& dy) {
        return std::tuple{Layer{dy * std::get<1>(saved), 7 * dy}, dy * std::get<0>(saved).w, none};
      });
  const auto loss = [&](const Layer& layer, const Array& xs) {
    return sum(vmap(f, {.in_axes = {none, 0, none}})(layer, xs, 2));
  };
  const auto [layer, xs] = jit(grad<0, 1>(loss))(Layer{array(3.f), array(0.f)}, array({1.f, 4.f}));
  EXPECT_TRUE(equals(layer.w, array(5.f)));
  EXPECT_TRUE(equals(layer.b, array(14.f)));
  EXPECT_TRUE(equals(xs, array({3.f, 3.f})));
}

TEST(CustomVjp, DifferentiatesALoopWithoutABound) {
  const auto newton = [](const Array& a) {
    return while_loop([&](const Array& x) { return abs(x * x - a) > 1e-12; },
                      [&](const Array& x) { return (x + a / x) / 2; }, a);
  };
  const auto root = custom_vjp(
      newton, [=](const Array& a) { return Pair(newton(a), newton(a)); },
      [](const Array& y, const Array& dy) { return dy / (2 * y); });
  EXPECT_TRUE(
      gives(grad(summed(vmap(root))), {array({4.0, 25.0})}, array({0.25, 0.1}), Tolerance{}));
}

TEST(CustomVjp, ItsBackwardPassMayUseCollectives) {
  NEEDS_DEVICES(3);
  const auto f = custom_vjp(
      twice, [](const Array& x) { return std::pair{twice(x), none}; },
      [](None, const Array& dy) { return psum(dy, "i"); });
  const auto loss = [&](const Array& x) { return sum(pmap(f, {.axis_name = "i"})(x) * arange(3)); };
  EXPECT_TRUE(equals(grad(loss)(ones({3})), full({3}, 3.f)));
}

TEST(CustomRules, MistakesNameTheLine) {
  const Array x = ones({3});
  const auto forward = [](const Array& v) { return Pair(v, v); };
  const auto too_short = [](const Array&, const Array& dy) { return dy[slice(2)]; };
  const auto too_many = [](const Array&, const Array& dy) { return Pair(dy, dy); };
  const auto bad_rule = [](const Array& v, const Array& dv) { return Pair(v, dv[0]); };
  EXPECT_ERROR(grad(summed(custom_vjp(twice, forward, too_short)))(x),
               "f32[2], but must be f32[3]");
  EXPECT_ERROR(grad(summed(custom_vjp(twice, forward, too_many)))(x), "gives 2 arrays");
  EXPECT_ERROR(grad(jit(summed(custom_jvp(twice, bad_rule))))(x), "f32[], but must be f32[3]");
  EXPECT_TRUE(equals(jit(custom_jvp(twice, bad_rule))(x), 2 * x));
  EXPECT_TRUE(throws([&] { jvp(with_vjp, x, x); }, "forward mode"));
  EXPECT_TRUE(throws([&] { jit(jacfwd(with_vjp))(x); }, "forward mode"));
}

TEST(Checkpoint, KeepsValuesAndDerivatives) {
  const Array w = array({0.5, -1.5});
  const Function inner = [&](const Array& x) { return sin(x * w) * sum(x); };
  const auto looped = [](const Function& step) -> Function {
    return [step](const Array& x) {
      return fori_loop(0, 3, [&](const Array&, const Array& c) { return step(c) + x; }, x);
    };
  };
  const Function plain = looped(inner), saving = checkpoint(looped(checkpoint(inner)));
  const Array x = array({0.3, 0.8});
  EXPECT_TRUE(gives(saving, {x}, plain(x), Tolerance{}));
  EXPECT_TRUE(gives(jacrev(saving), {x}, jacrev(plain)(x), Tolerance{}));
  EXPECT_TRUE(is_close(grad(summed(vmap(saving)))(stack({x, -x})),
                       vmap(grad(summed(plain)))(stack({x, -x}))));
  check_grads(saving, x, {.order = 2});
}

std::int64_t planned_bytes(const Function& loss, const Array& x) {
  const std::string report = jit(grad(loss)).lower(x).report(), label = "planned bytes: ";
  return std::stoll(report.substr(report.find(label) + label.size()));
}

TEST(Checkpoint, LowersThePlannedMemory) {
  const Array w = eye(64), x = ones({256, 64});
  const auto repeated = [](const Function& f, bool as_loop) -> Function {
    return [=](Array h) {
      if (as_loop) return fori_loop(0, 8, [&](const Array&, const Array& c) { return f(c); }, h);
      for (int i = 0; i < 8; ++i) h = f(h);
      return h;
    };
  };
  for (const bool as_loop : {false, true}) {
    const Function block = repeated([&](const Array& h) { return tanh(matmul(h, w)); }, as_loop);
    const std::int64_t stored = planned_bytes(summed(repeated(block, as_loop)), x);
    const std::int64_t recomputed = planned_bytes(summed(repeated(checkpoint(block), as_loop)), x);
    EXPECT_GE(stored, 60 * x.type().bytes());
    EXPECT_LT(recomputed, stored / 2);
  }
}

}  // namespace
}  // namespace weft::testing
