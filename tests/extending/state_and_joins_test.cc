// What `fallback` does at loops and branches: it threads state, joins values, and stays quick.
#include <tuple>
#include <utility>
#include <vector>

#include "tests/extending/interpreters.h"

namespace weft::testing {
namespace {

Tally::Seen tally(const Unary& f, const Array& x) {
  Tally interpreter;
  interpreter.run(f, x);
  return interpreter.seen;
}

Array observed(Array y) { return kObserve(y); }

TEST(State, GoesThroughNestedLoopsAndTheBranchThatIsTaken) {
  const auto f = [](Array x) {
    const auto inner = [&](Array i, Array y) {
      return cond(i % 2 == 0, observed, negative, y) + 1;
    };
    return fori_loop(0, 2, [&](Array, Array y) { return fori_loop(0, 3, inner, y); }, x);
  };
  double y = 5, total = 0;
  for (int trip = 0; trip < 6; ++trip) {
    if (trip % 3 != 1) total += y;
    y = (trip % 3 != 1 ? y : -y) + 1;
  }
  const Tally::Seen seen = tally(f, array(5.F));
  EXPECT_TRUE(equals(seen.total, array(static_cast<float>(total))));
  EXPECT_EQ(seen.count.item<int>(), 4);
  EXPECT_TRUE(seen.count.is_weak());
}

TEST(State, ChangesInTheTestOfAWhile) {
  const auto f = [](Array x) {
    return while_loop([](Array y) { return kObserve(y) < 10; }, [](Array y) { return 2 * y; }, x);
  };
  EXPECT_EQ(tally(f, array(1.0)).total.item<double>(), 1 + 2 + 4 + 8 + 16);
  EXPECT_EQ(tally(f, array(11.0)).total.item<double>(), 11);
}

TEST(State, IsDifferentiatedAndMapped) {
  const auto squared = custom_jvp([](Array y) { return kObserve(y * y); },
                                  [](Array y, Array dy) { return std::pair(y * y, 0 * dy); });
  const auto total = [&](Array x) {
    const auto step = checkpoint([&](Array, Array y) { return squared(x), kObserve(y) * x; });
    return tally([&](Array y) { return fori_loop(0, 3, step, y); }, x).total;
  };
  // It is 3 x^2 + x + x^2 + x^3.
  EXPECT_TRUE(gives(vmap(grad(total)), {array({1.0, 2.0})}, array({12.0, 29.0})));
}

TEST(State, LeavesALoopThatDoesNotChangeItAsItIs) {
  const auto f = [](Array x) { return fori_loop(0, 3, [](Array, Array y) { return sin(y); }, x); };
  EXPECT_EQ(format_as(make_ir(under<Tally>(f))(array(1.0))), format_as(make_ir(f)(array(1.0))));
}

TEST(State, MayBeReadButNotChangedInAPmap) {
  NEEDS_DEVICES(2);
  const Array x = array({1.0, 2.0});
  EXPECT_TRUE(throws([&] { tally(pmap(observed), x); }, "Run it inside the pmap's function"));
  EXPECT_TRUE(equals(under<Tally>(pmap(negative))(x), -x));
  const auto inside = [](Array row) { return psum(tally(observed, row).total, "i"); };
  EXPECT_TRUE(equals(pmap(inside, {.axis_name = "i"})(x), array({3.0, 3.0})));
}

TEST(State, ThatCannotPassIsAnErrorAndStaysAsItWas) {
  struct Lister : Identity {
    std::vector<Array> apply(const ir::Op& op, std::span<const Array> in) override {
      if (op.is(ir::kSin)) seen.push_back(in[0]);
      return Identity::apply(op, in);
    }
    std::vector<Array> seen;
  } carried, uncarried;
  const auto loop = [](Array x) { return sequential_map(sin, x); };
  carried.carry(carried.seen);
  carried.run(checkpoint(sin), ones({2}));
  EXPECT_TRUE(throws([&] { carried.run(loop, ones({2})); }, "must keep its structure"));
  ASSERT_EQ(carried.seen.size(), 1);
  EXPECT_TRUE(equals(carried.seen[0], ones({2})));

  uncarried.run(loop, ones({2}));
  EXPECT_ERROR(uncarried.seen[0] + 1, "only the members given to carry");
}

// Joins.

/// `from` has a bit for each input that `x` depends on.
struct Taint {
  Array x;
  int from;
};

struct WithoutJoin : Interpreter<Taint> {
  Taint lift(const Array& constant) override { return {constant, 0}; }
  std::vector<Taint> apply(const ir::Op& op, std::span<const Taint> in) override {
    if (op.is(ir::kAdd)) return {{in[0].x + in[1].x, in[0].from | in[1].from}};
    return fallback(op, in);
  }
};

struct Depends : WithoutJoin {
  Taint join(const Taint& value, const Taint& other) override {
    return {value.x, value.from | other.from};
  }
};

using Three = std::tuple<Array, Array, Array>;

Three shifted(Array a, Array b, Array c) {
  const auto step = [](Array, Three s) {
    return Three(std::get<0>(s) + std::get<1>(s), std::get<2>(s), std::get<2>(s));
  };
  return fori_loop(0, 2, step, Three(a, b, c));
}

TEST(Join, SettlesALoopWhoseCarriesFeedEachOther) {
  const auto [a, b, c] =
      Depends().run(shifted, Taint{array(1.0), 1}, Taint{array(10.0), 2}, Taint{array(100.0), 4});
  EXPECT_EQ(std::tuple(a.from, b.from, c.from), std::tuple(7, 6, 4));
  EXPECT_EQ(a.x.item<double>(), 111);
}

TEST(Join, SettlesBranches) {
  const auto f = [](Array a, Array b, Array) {
    return switch_case(1,
                       std::tuple{[] { return array(7.0); }, [&] { return a; }, [&] { return b; }});
  };
  const Taint y =
      Depends().run(f, Taint{array(1.0), 1}, Taint{array(10.0), 2}, Taint{array(100.0), 4});
  EXPECT_EQ(y.from, 3);
  EXPECT_EQ(y.x.item<double>(), 1);
}

TEST(Join, GetsConstantsAsLiftReadsThem) {
  // Here the bits say whether it may be negative, zero and positive.
  struct Signs : Depends {
    Taint lift(const Array& c) override {
      return {c, detail::is_tracer(c)   ? 7
                 : c.item<double>() < 0 ? 1
                 : c.item<double>() > 0 ? 4
                                        : 2};
    }
  };
  const auto signs_of = [](auto f) { return Signs().run(f, Taint{array(1.0), 4}).from; };
  EXPECT_EQ(
      signs_of([](Array x) { return fori_loop(0, 2, [&](Array, Array y) { return y + x; }, 1.0); }),
      4);
  EXPECT_EQ(signs_of([](Array x) {
              return fori_loop(0, 2, [](Array, Array) { return Array(-1.0); }, x);
            }),
            5);
  EXPECT_EQ(
      signs_of([](Array x) { return cond(true, [&] { return x; }, [] { return Array(-1.0); }); }),
      5);
}

TEST(Fallback, RefusesOperandsThatDoNotFit) {
  struct Forgetful : Identity {
    std::vector<Array> apply(const ir::Op& op, std::span<const Array> in) override {
      return fallback(op, in.first(1));
    }
  };
  const auto loop = [](Array x) { return fori_loop(0, 2, [](Array, Array y) { return y; }, x); };
  EXPECT_TRUE(throws([&] { Forgetful().run(loop, array(1.0)); }, "operands"));
}

TEST(Join, KeepsACarryInAnotherDtype) {
  struct Halves : Identity {
    ir::Type type_of(const Array& x) override {
      return {x.dtype() == bf16 ? f32 : x.dtype(), x.shape()};
    }
    Array join(const Array& x, const Array&) override { return x.astype(bf16); }
    std::vector<Array> apply(const ir::Op& op, std::span<const Array> in) override {
      if (op.is(ir::kMul)) return {in[0].astype(bf16) * in[1].astype(bf16)};
      return Identity::apply(op, in);
    }
  };
  const auto f = under<Halves>(
      [](Array x) { return fori_loop(0, 3, [](Array, Array y) { return y * y; }, x); });
  EXPECT_TRUE(gives(f, {array(2.F)}, array(256).astype(bf16)));
  ir::walk(make_ir(f)(array(2.F)), [](const ir::Equation& equation, const ir::Program& owner) {
    if (equation.op.is(ir::kScan)) EXPECT_EQ(owner.type(equation.outputs[0]).dtype, bf16);
  });
}

TEST(Join, ThatIsMissingOrNeverSettlesIsReported) {
  struct Endless : Depends {
    std::vector<Taint> apply(const ir::Op& op, std::span<const Taint> in) override {
      return op.is(ir::kAdd) ? std::vector<Taint>{{in[0].x + in[1].x, in[0].from + 1}}
                             : fallback(op, in);
    }
    Taint join(const Taint& value, const Taint& other) override {
      return {value.x, std::max(value.from, other.from)};
    }
  };
  const Taint a{array(1.0), 1}, b{array(1.0), 2};
  EXPECT_TRUE(throws([&] { WithoutJoin().run(shifted, a, b, b); }, "Override join"));
  EXPECT_TRUE(throws([&] { Endless().run(shifted, a, b, b); }, "have not settled after"));
}

// Depth. With two rounds at each level these would never end.

constexpr int kDepth = 30;

/// Loops of one trip, whose carries start as bare numbers. It gives `x`.
struct Nest {
  Array operator()(Array x, int depth = kDepth) {
    ++*calls;
    if (depth == 0) return kObserve(x);
    const auto step = [&](const Array& i, const Array& sum) {
      const auto deeper = [&] { return (*this)(x + (sum + i) * 0, depth - 1); };
      return sum + (depth % 5 == 0 ? cond(i == 0, deeper, [&] { return array(0.F); }) : deeper());
    };
    if (depth % 3 != 0) return fori_loop(0, 1, step, 0.0);
    using State = std::pair<Array, Array>;
    const auto counted = [&](State s) { return State(s.first + 1, step(s.first, s.second)); };
    return while_loop([](State s) { return s.first < 1; }, counted, State(0, 0.0), {.max_steps = 1})
        .second;
  }
  int* calls;
};

TEST(NestedLoops, AreTracedAndTransformedInPolynomialTime) {
  int calls = 0;
  const Array x = array(3.F);
  const ir::Program program = make_ir([&](Array y) { return Nest{&calls}(y); })(x);
  EXPECT_LT(calls, 4 * kDepth * kDepth);
  const Unary f = [&](Array y) { return eval(program, {y})[0]; };
  const Unary total = [&](Array y) { return tally(f, y).total; };
  const Unary slope = [&](Array y) { return jvp(f, y, y).second; };
  const Unary of_rows = [&](Array y) { return vmap(f)(y[newaxis])[0]; };
  for (const Unary& g : {f, total, slope, of_rows}) EXPECT_TRUE(equals(g(x), x));
}

TEST(NestedLoops, SettleAnewWhenTheOuterCarryChangesTheirDtype) {
  // While `outer` is a bare number the inner loop is in f32, and after that in f16.
  const auto step = [](Array, Array outer) {
    const Array inner = fori_loop(0, 1, [&](Array, Array c) { return c + array(2) * outer; }, 0);
    return inner.dtype() == f16 ? inner : array(0).astype(f16);
  };
  EXPECT_TRUE(equals(fori_loop(0, 2, step, 1.5), array(6).astype(f16)));
}

}  // namespace
}  // namespace weft::testing
