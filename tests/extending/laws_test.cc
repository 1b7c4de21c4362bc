// The three laws of docs/extending.md. tests/random/laws_test.cc holds them on random programs.
#include <cmath>
#include <utility>
#include <vector>

#include "tests/extending/interpreters.h"

namespace weft::testing {
namespace {

double at(const Unary& f, double x) { return f(array(x)).item<double>(); }

Array flipped(Array x) {
  return custom_vjp([](Array y) { return y; }, [](Array y) { return std::pair(y, y); },
                    [](Array, Array dy) { return -dy; })(x);
}

/// Its rule calls the function itself, and says that the slope is twice the value.
Array odd_exp(Array x) {
  return custom_jvp([](Array y) { return exp(y); },
                    [](Array y, Array dy) {
                      const Array value = odd_exp(y);
                      return std::pair(value, 2 * value * dy);
                    })(x);
}

const Primitive<> kRounded("rounded", {.expand = [](Array x) { return round(x); },
                                       .jvp = [](Array, Array, Array dx) { return 3 * dx; }});

// An identity changes nothing.

TEST(IdentityLaw, KeepsCustomDerivativesWhereverItStands) {
  const Unary rounded = [](Array x) { return kRounded(x); };
  for (const auto& [f, slope] :
       {std::pair<Unary, double>{flipped, -1}, {odd_exp, 2 * std::exp(0.5)}, {rounded, 3}}) {
    const Unary in_loop = [&](Array x) {
      return fori_loop(0, 1, [&](Array, Array y) { return f(y); }, x);
    };
    const Unary in_batch = [&](Array x) { return vmap(under(f))(x[newaxis])[0]; };
    for (const Unary& g :
         std::vector<Unary>{grad(under(f)), under(grad(f)), jit(grad(under(f))),
                            grad(jit(under(f))), grad(under(jit(f))), grad(under(under(f))),
                            grad(under(in_loop)), grad(in_batch), grad(checkpoint(under(f)))}) {
      EXPECT_NEAR(at(g, 0.5), slope, 1e-14);
    }
  }
}

TEST(IdentityLaw, KeepsHigherDerivatives) {
  for (const Unary& f : {under(odd_exp), Unary(jit(under(odd_exp)))})
    EXPECT_NEAR(at(grad(grad(grad(f))), 0.5), 8 * std::exp(0.5), 1e-13);
}

TEST(IdentityLaw, KeepsHowAForwardFunctionIsDifferentiated) {
  // The gradient of y^2 is 2 y 10 n, in which `forward` gives y = x n.
  const auto times = custom_vjp([](Array x, Array n) { return x * n; },
                                [](Array x, Array n) { return std::pair(x * n, n); },
                                [](Array n, Array dy) { return std::tuple(10 * dy * n, none); });
  const Unary f = [=](Array x) { return square(times(x, 2)); };
  EXPECT_EQ(at(grad(grad(under(f))), 3), 80);
  EXPECT_EQ(at(hessian(under(f)), 3), 80);
}

TEST(IdentityLaw, KeepsABackwardFunctionThatIsNotLinearOrBranches) {
  const auto with_backward = [](auto backward) {
    const auto f =
        custom_vjp([](Array y) { return y; }, [](Array y) { return std::pair(y, y); }, backward);
    return grad([f](Array x) { return 5 * under(f)(x); });
  };
  EXPECT_EQ(at(with_backward([](Array, Array dy) { return clip(dy, -2, 2); }), 1), 2);
  EXPECT_EQ(at(with_backward([](Array, Array dy) { return dy > 2 ? dy / 5 : dy; }), 1), 1);
}

TEST(IdentityLaw, KeepsABareNumberWeak) {
  const auto step = [](Array w, Array rate) { return w - rate * w; };
  const auto same = [&](Array w, Array rate) { return Identity().run(step, w, rate); };
  EXPECT_TRUE(equals(jit(same)(ones({2}, f16), 0.25), full({2}, 0.75, f16)));
  EXPECT_TRUE(equals(same(ones({2}, i8), 2), full({2}, -1, i8)));
  EXPECT_TRUE(under([](Array x) { return sin(x); })(0.5).is_weak());
  EXPECT_FALSE(under([](Array x) { return x.astype(f64); })(0.5).is_weak());
}

TEST(IdentityLaw, KeepsTheDigitsOfADefaultF32) {
  const Array thirds = linspace(0, 1, 4), exact = array({0.0, 1 / 3.0, 2 / 3.0, 1.0});
  const Array one = ones({4}, f64);
  EXPECT_TRUE(is_close(under([&](Array x) { return sin(x) * one; })(thirds), sin(exact), kClose64));
  EXPECT_TRUE(
      is_close(under([&](Array x) { return x * thirds; })(thirds) * one, exact * exact, kClose64));
  EXPECT_TRUE(equals(under([](Array x) { return x.astype(f32); })(thirds) * one,
                     exact.astype(f32).astype(f64)));
}

TEST(IdentityLaw, NeedsNoPeekForPredicates) {
  const auto f = [](Array x) {
    const Array big = while_loop([](Array y) { return y < 100; }, [](Array y) { return y * y; }, x);
    return cond(big > 200, sqrt, sin, big);
  };
  EXPECT_EQ(at(under(f), 2), 16);
}

// A function has one value.

Unary with_short_sine(const Unary& f) {
  const ir::Program program = ir::rewrite(make_ir(f)(array(1.0)), [](ir::Cursor& at) {
    Array x;
    if (at.matches({ir::kSin, &x})) at.replace(x - x * x * x / 6);
  });
  return [program](Array x) { return eval(program, {x})[0]; };
}

const Primitive<> kSine("sine", {.expand = [](Array x) { return sin(x); },
                                 .jvp = [](Array x, Array, Array dx) { return sin(x) * dx; },
                                 .batch = [](Array x) { return sin(x); }});

TEST(OneValueLaw, ARewriteAndAnInterpreterReachTheRules) {
  // Each claims that the slope of the sine is the sine. The first spells its value in another way.
  const Unary forward = custom_jvp(
      sin, [](Array x, Array dx) { return std::pair(sqrt(1 - square(cos(x))), sin(x) * dx); });
  const Unary reverse = custom_vjp(
      sin, [](Array x) { return std::pair(sin(x), x); },
      [](Array x, Array dy) { return sin(x) * dy; });
  for (const Unary& f : {forward, reverse, Unary([](Array x) { return kSine(x); })}) {
    for (const Unary& g :
         {with_short_sine(f), under<ShortSine>(f), Unary(jit(under<ShortSine>(f)))}) {
      const auto [value, slope] = value_and_grad(g)(array(1.0));
      for (const Array& y : {g(array(1.0)), value, slope, vmap(g)(array({1.0}))[0]})
        EXPECT_NEAR(y.item<double>(), 5 / 6.0, 1e-15);
    }
  }
}

TEST(OneValueLaw, AChangedForwardFunctionStillHasItsOwnDerivative) {
  const Unary f = custom_vjp(
      sin, [](Array x) { return std::pair(sin(x), x); }, [](Array, Array dy) { return 7 * dy; });
  // The gradient of y^2 is 14 y, and y = x - x^3 / 6 has the slope 1 / 2.
  for (const Unary& g : {with_short_sine(f), under<ShortSine>(f)})
    EXPECT_NEAR(at(hessian([&](Array x) { return square(g(x)); }), 1), 7, 1e-14);
}

Array own_sine(Array x) {
  return custom_jvp(sin,
                    [](Array y, Array dy) { return std::pair(own_sine(y), own_sine(y) * dy); })(x);
}

TEST(OneValueLaw, AHigherRuleIsReachedOrThrows) {
  EXPECT_NEAR(at(grad(grad(under<ShortSine>(own_sine))), 1), 5 / 6.0, 1e-15);
  EXPECT_TRUE(
      throws([] { at(grad(grad(with_short_sine(own_sine))), 1); }, "the rewrite has ended"));
  EXPECT_NEAR(at(grad(grad(with_short_sine(odd_exp))), 0), 4, 1e-15);
}

struct Pair {
  Array first, second;
};

/// Forward mode for products and sines.
struct Slopes : Interpreter<Pair> {
  Pair lift(const Array& constant) override { return {constant, zeros_like(constant)}; }
  std::vector<Pair> apply(const ir::Op& op, std::span<const Pair> in) override {
    if (op.is(ir::kSin)) return {{sin(in[0].first), cos(in[0].first) * in[0].second}};
    if (!op.is(ir::kMul)) return fallback(op, in);
    return {{in[0].first * in[1].first, in[0].first * in[1].second + in[0].second * in[1].first}};
  }
};

TEST(OneValueLaw, ValuesOfSeveralArraysGetTheRuleToo) {
  // The rules say that the slope is x^2, whose own slope is 2x.
  const Unary forward =
      custom_jvp(sin, [](Array x, Array dx) { return std::pair(sin(x), x * x * dx); });
  const Unary reverse = custom_vjp(
      sin, [](Array x) { return std::pair(sin(x), x); },
      [](Array x, Array dy) { return x * x * dy; });
  for (const Unary& f : {forward, reverse}) {
    const auto run = [&](Array x) { return Slopes().run(f, Pair{x, ones_like(x)}); };
    EXPECT_EQ(at(grad([&](Array x) { return run(x).first; }), 3), 9);
    EXPECT_EQ(at(grad([&](Array x) { return run(x).second; }), 3), 6);
  }
}

TEST(OneValueLaw, ARuleThatCannotBeInterpretedThrowsOnlyWhenItIsNeeded) {
  const Unary f = custom_jvp(sin, [](Array x, Array dx) { return std::pair(sin(x), cos(x) * dx); });
  const Unary g = jit([&](Array x) { return Slopes().run(f, Pair{x, ones_like(x)}).second; });
  EXPECT_NEAR(at(g, 1), std::cos(1), 1e-15);
  EXPECT_TRUE(throws([&] { at(grad(g), 1); }, "Slopes has no rule for the primitive `cos`"));
}

TEST(OneValueLaw, ARuleThatWouldNotStayLinearThrows) {
  struct Magnitudes : Identity {
    std::vector<Array> apply(const ir::Op& op, std::span<const Array> in) override {
      return op.is(ir::kMul) ? std::vector{abs(in[0] * in[1])} : Identity::apply(op, in);
    }
  };
  EXPECT_TRUE(throws([] { jvp(under<Magnitudes>(odd_exp), array(1.0), array(-1.0)); },
                     "no longer be linear"));
}

// An interpreter sees each op that it intercepts.

AssertionResult sees(const Unary& f, double total, int count) {
  const auto tally = [&](Array x) {
    Tally interpreter;
    interpreter.run(f, x);
    return interpreter.seen;
  };
  const Array x = array({1.0, 2.0, 3.0});
  for (const Tally::Seen& seen : {tally(x), jit(tally)(x)}) {
    if (seen.total.item<double>() == total && seen.count.item<int>() == count) continue;
    return ::testing::AssertionFailure() << "it saw " << seen.total << " in " << seen.count;
  }
  return ::testing::AssertionSuccess();
}

Array observed(Array y) { return kObserve(y); }

Unary gradient_of(const Unary& f) {
  return grad([f](Array x) { return sum(square(f(x))); });
}

TEST(InterceptionLaw, ReachesOpsOnConstantsInNestedPrograms) {
  const Array ten = array(10.0);
  EXPECT_TRUE(sees([&](Array) { return jit(observed)(ten); }, 10, 1));
  EXPECT_TRUE(
      sees([&](Array) { return fori_loop(0, 4, [](Array, Array y) { return observed(y); }, ten); },
           40, 4));
  EXPECT_TRUE(sees([&](Array) { return cond(ten > 0, observed, sin, ten); }, 10, 1));
  EXPECT_TRUE(sees([&](Array) { return checkpoint(observed)(ten); }, 10, 1));
}

TEST(InterceptionLaw, GetsAnOpRowByRowUnlessItHasABatchRule) {
  EXPECT_TRUE(sees(vmap(observed), 6, 3));
  EXPECT_TRUE(sees([](Array x) { return vmap(vmap(observed))(stack({x, x})); }, 12, 6));
  EXPECT_TRUE(sees(vmap([](Array y) { return y + observed(array(10.0)); }), 30, 3));
  EXPECT_TRUE(sees(vmap([](Array y) { return cond(y > 1, observed, sin, y); }), 5, 2));
  const auto count_down = [](Array y) {
    return while_loop([](Array z) { return z > 0; }, [](Array z) { return observed(z) - 1; }, y);
  };
  EXPECT_TRUE(sees(vmap(count_down), 1 + 3 + 6, 6));
}

TEST(InterceptionLaw, SeesAnOpOnceUnderDerivatives) {
  const Unary unused_in_loop = [](Array x) {
    const auto step = [&](Array, Array y) { return observed(x), y * 2; };
    return fori_loop(0, 2, step, x);
  };
  const Unary in_while = [](Array x) {
    return while_loop([](Array y) { return y[0] < 4; }, [](Array y) { return 2 * observed(y); }, x,
                      {.max_steps = 5});
  };
  const Unary custom =
      custom_jvp(observed, [](Array y, Array dy) { return std::pair(observed(y), dy); });
  EXPECT_TRUE(sees(gradient_of(observed), 6, 1));
  EXPECT_TRUE(sees(gradient_of(gradient_of(jit(observed))), 6, 1));
  EXPECT_TRUE(sees(gradient_of(checkpoint(observed)), 6, 1));
  EXPECT_TRUE(sees(gradient_of(unused_in_loop), 12, 2));
  EXPECT_TRUE(sees(gradient_of(in_while), 18, 2));
  EXPECT_TRUE(sees(gradient_of(custom), 6, 1));
  EXPECT_TRUE(sees(jacfwd(observed), 6, 1));
  EXPECT_TRUE(equals(under<Tally>(gradient_of(in_while))(array({1.0, 2.0})), array({32.0, 64.0})));
}

TEST(InterceptionLaw, IsNotMisledByATraceFromElsewhere) {
  const Unary inner = jit(vmap(observed)), outer = jit([&](Array x) { return inner(x); });
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(equals(outer(array({1.0, 2.0, 3.0})), array({1.0, 2.0, 3.0})));
    EXPECT_TRUE(sees(outer, 6, 3));
  }
  EXPECT_EQ(format_as(make_ir(outer)(array({1.0, 2.0, 3.0}))).find("scan"), std::string::npos);
}

TEST(InterceptionLaw, SeesThroughAnotherInterpreterOrThrows) {
  EXPECT_TRUE(sees(under(vmap(observed)), 6, 3));
  EXPECT_TRUE(sees(vmap(under<ShortSine>(observed)), 6, 3));
  const auto slope = [](Array x) { return Slopes().run(observed, Pair{x, x}).second; };
  EXPECT_TRUE(throws([&] { under<Tally>(slope)(array(1.0)); },
                     "Tally intercepts `observe`, but cannot be given it"));
}

// Primitives.

TEST(Primitives, AreAllNamedByTheOneHeader) {
  const auto f = checkpoint([](Array a) { return odd_exp(linalg::cholesky(a)); });
  int found = 0;
  ir::walk(make_ir(f)(eye(2)), [&](const ir::Equation& equation, const ir::Program&) {
    found += equation.op.is(ir::kCheckpoint) || equation.op.is(ir::kCustomJvp) ||
             equation.op.is(ir::kCholesky);
  });
  EXPECT_EQ(found, 3);
  EXPECT_STREQ(ir::kArgselect.name(), "argselect");
  EXPECT_STREQ(ir::kUnwritten.name(), "unwritten");
}

}  // namespace
}  // namespace weft::testing
