// Transformations written from outside. Most tests use a forward mode of their own, so that
// calculus or the built-in jvp says what it must give.
#include <cmath>
#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "tests/support/expect.h"

namespace weft::testing {
namespace {

using Function = std::function<Array(Array)>;

struct Dual {
  Array x, dx;
};

struct Forward : Interpreter<Dual> {
  Dual lift(const Array& constant) override { return {constant, zeros_like(constant)}; }

  std::vector<Dual> apply(const ir::Op& op, std::span<const Dual> in) override {
    if (op.family() == ir::Family::kShape || op.is(ir::kReduceSum) || op.is(ir::kPsum)) {
      return {{op(in[0].x), op(in[0].dx)}};
    }
    if (op.is(ir::kAdd)) return {{in[0].x + in[1].x, in[0].dx + in[1].dx}};
    if (op.is(ir::kMul)) return {{in[0].x * in[1].x, in[0].dx * in[1].x + in[0].x * in[1].dx}};
    if (op.is(ir::kSin)) return {{sin(in[0].x), cos(in[0].x) * in[0].dx}};
    if (op.is(ir::kCos)) return {{cos(in[0].x), -sin(in[0].x) * in[0].dx}};
    if (op.is(ir::kLess) || op.is(ir::kConvert)) return {lift(op(primals(in))[0])};
    return fallback(op, in);
  }

  static std::vector<Array> primals(std::span<const Dual> duals) {
    std::vector<Array> all;
    for (const Dual& dual : duals) all.push_back(dual.x);
    return all;
  }
};

// The base class must not hide the names that users are likely to choose.
struct Box {};
struct Step {};
struct Activation {};
struct WithCommonNames : Forward {
  std::tuple<Box, Step, Activation> members;
};

struct Branching : Forward {
  const Array* peek(const Dual& dual) override { return &dual.x; }
};

template <class Transformation = Forward>
Function slope(const Function& f) {
  return [f](Array x) { return Transformation().run(f, Dual{x, ones_like(x)}).dx; };
}

template <class Transformation = Forward>
AssertionResult agrees_with_jvp(const Function& f, const Array& x) {
  return gives(slope<Transformation>(f), {x}, jvp(f, x, ones_like(x)).second, kClose64);
}

Array x_sin_x(Array x) { return x * sin(x); }
Array points() { return array({0.5, -1.5}); }

TEST(Interpreter, ComposesWithTheOthersOutsideIt) {
  NEEDS_DEVICES(2);
  const Array x = points(), first = sin(x) + x * cos(x), second = 2 * cos(x) - x * sin(x);
  const Function f = slope(x_sin_x);
  EXPECT_TRUE(is_close(f(x), first, kClose64));
  EXPECT_TRUE(is_close(jit(f)(x), first, kClose64));
  EXPECT_TRUE(is_close(vmap(f)(x), first, kClose64));
  EXPECT_TRUE(is_close(pmap(f)(x), first, kClose64));
  EXPECT_TRUE(is_close(vmap(grad(f))(x), second, kClose64));
  EXPECT_TRUE(is_close(slope(f)(x), second, kClose64));
}

TEST(Interpreter, ComposesWithTheOthersInsideIt) {
  NEEDS_DEVICES(2);
  const Array x = points(), first = sin(x) + x * cos(x), second = 2 * cos(x) - x * sin(x);
  EXPECT_TRUE(is_close(slope(jit(x_sin_x))(x), first, kClose64));
  EXPECT_TRUE(is_close(slope(vmap(x_sin_x))(x), first, kClose64));
  EXPECT_TRUE(is_close(slope(pmap(x_sin_x))(x), first, kClose64));
  EXPECT_TRUE(is_close(slope(vmap(grad(x_sin_x)))(x), second, kClose64));
  EXPECT_TRUE(is_close(slope(vmap(grad(checkpoint(x_sin_x))))(x), second, kClose64));
}

TEST(Interpreter, KeepsTwoRunsApart) {
  // d/dx (x * d/dy (x + y)) is 1, and would be 2 if the two perturbations were confused.
  const auto f = [](Array x) { return x * slope([&](Array y) { return x + y; })(array(1.0)); };
  EXPECT_EQ(slope(f)(array(3.0)).item<double>(), 1);
}

TEST(Interpreter, EntersAPmapWithCollectivesAndUnmappedArrays) {
  NEEDS_DEVICES(2);
  const auto f = [](Array x) {
    const auto body = [](Array row, Array all) { return psum(sin(row) * all, "i"); };
    return pmap(body, {.axis_name = "i", .in_axes = {0, none}, .out_axes = none})(x, x * x);
  };
  EXPECT_TRUE(agrees_with_jvp(f, points()));
}

TEST(Interpreter, EntersLoopsAndNeedsNoRulesForTheirCounters) {
  // The carry starts as a constant, and the body captures x. Forward has no rule for rem or select.
  const auto body_of = [](Array x) {
    return [x](Array i, Array y) { return y * x + where(i % 2 == 0, 1.0, 2.0); };
  };
  EXPECT_TRUE(agrees_with_jvp([&](Array x) { return fori_loop(0, 3, body_of(x), ones({2}, f64)); },
                              points()));
  const auto bounded = [&](Array x) {
    using State = std::pair<Array, Array>;
    const auto step = [&](State s) { return State(s.first + 1, body_of(x)(s.first, s.second)); };
    return while_loop([](State s) { return s.first < 3; }, step, State(0, x), {.max_steps = 5})
        .second;
  };
  EXPECT_TRUE(agrees_with_jvp(bounded, points()));
}

TEST(Interpreter, EntersAScanWhoseCarriesBecomeTrackedOneAfterAnother) {
  const auto f = [](Array xs) {
    using Carry = std::tuple<Array, Array, Array>;
    const auto step = [](Carry carry, Array x) {
      const auto [a, b, reset] = carry;
      return std::pair(Carry(sin(x), a * x, 2.0), a + b * reset);
    };
    const auto [last, ys] = scan(step, Carry(1.0, 1.0, sum(xs)), xs, {.reverse = true});
    return ys * std::get<1>(last);
  };
  EXPECT_TRUE(agrees_with_jvp(f, array({0.5, -1.5, 2.0, 0.25})));
}

TEST(Interpreter, EntersBranchesOfWhichOneGivesAConstant) {
  for (const int which : {0, 1, 2}) {
    const auto f = [&](Array x) {
      const auto loop = [](Array y) {
        return fori_loop(0, 2, [](Array, Array z) { return z * z; }, y);
      };
      return switch_case(which, std::tuple{[](Array) { return ones({2}, f64); }, x_sin_x, loop}, x);
    };
    EXPECT_TRUE(agrees_with_jvp(f, points())) << which;
  }
}

TEST(Interpreter, KeepsACheckpointAndLoopsAsTheyAre) {
  const auto f = [](Array x) {
    return fori_loop(0, 1000, [](Array, Array y) { return checkpoint(x_sin_x)(y); }, x);
  };
  std::map<std::string, int> counts;
  ir::walk(make_ir(slope(f))(points()), [&](const ir::Equation& equation, const ir::Program&) {
    ++counts[std::string(equation.op.name())];
  });
  EXPECT_EQ(counts["scan"], 1);
  EXPECT_EQ(counts["checkpoint"], 1);
  EXPECT_EQ(counts["sin"], 1);
}

TEST(Interpreter, EntersAScanWhoseBodyIsATransformedFunction) {
  const auto step = [](Array y, Array x) { return std::pair(y * x, none); };
  const auto alone = [](Array y) { return std::pair(y * y, none); };
  const auto product = [&](Array xs) { return scan(checkpoint(step), 1.0, xs).first; };
  const auto fourth = [&](Array x) { return scan(jit(alone), x, none, {.length = 2}).first; };
  EXPECT_EQ(slope(product)(array({2.0, 5.0})).item<double>(), 7);
  EXPECT_EQ(slope(fourth)(array(2.0)).item<double>(), 32);
}

TEST(Interpreter, ReadsPredicatesThroughPeek) {
  const auto squares = [](Array x) {
    return while_loop([](Array y) { return y < 100; }, [](Array y) { return y * y; }, x);
  };
  const auto choice = [](Array x) { return cond(x < 0, sin, cos, x); };
  EXPECT_TRUE(gives(slope<Branching>(squares), {array(2.0)}, array(8 * std::pow(2.0, 7))));
  EXPECT_TRUE(agrees_with_jvp<Branching>(choice, array(2.0)));
  EXPECT_EQ(slope<Branching>([](Array x) { return x < 0 ? x : x * x; })(array(3.0)).item<double>(),
            6);

  EXPECT_TRUE(
      throws([&] { slope(squares)(array(2.0)); }, "the predicate is one of the values of Forward"));
  EXPECT_TRUE(throws([&] { slope(choice)(array(2.0)); }, "override its peek"));
  EXPECT_ERROR(slope([](Array x) { return x.item<double>(); })(array(3.0)), "traced by Forward");
}

TEST(Interpreter, ShowsEffectsWhatPeekGives) {
  const auto printing = [](Array x) { return debug_print("x = {}", x), x; };
  ::testing::internal::CaptureStdout();
  slope<Branching>(printing)(array(3));
  EXPECT_EQ(::testing::internal::GetCapturedStdout(), "x = 3\n");
}

TEST(Interpreter, NamesAMissingRuleAndItsLine) {
  const char* message = "Forward has no rule for the primitive `exp`";
  const Array x = points();
  EXPECT_ERROR(slope([](Array y) { return exp(y); })(x), message);

  Location line;
  const auto body = [&](Array, Array y) { return line = Location::current(), exp(y); };
  const auto nested = jit([&](Array y) { return fori_loop(0, 2, body, y); });
  nested(x);
  EXPECT_TRUE(throws([&] { slope(nested)(x); }, message, line));
  EXPECT_TRUE(is_close(slope(x_sin_x)(x), sin(x) + x * cos(x), kClose64));
}

TEST(Interpreter, SeesThroughACustomDerivativeEvenIfItStopsGradients) {
  struct Stopping : Forward {
    const Array* lower(const Dual& dual) override { return is_stopped ? &dual.x : nullptr; }
    std::vector<Dual> apply(const ir::Op& op, std::span<const Dual> in) override {
      is_stopped = op.is(ir::kStopGradient);
      return is_stopped ? std::vector{in[0]} : Forward::apply(op, in);
    }
    bool is_stopped = false;
  };
  const auto f =
      custom_jvp(x_sin_x, [](Array x, Array dx) { return std::pair(x_sin_x(x), 7 * dx); });
  const Array x = points();
  EXPECT_TRUE(is_close(slope<Stopping>(f)(x), sin(x) + x * cos(x), kClose64));
}

TEST(Interpreter, TakesAndGivesTrees) {
  struct Line {
    Array slope, offset;
  };
  const Dual x{array(3.0), array(1.0)};
  const auto [square, rest] =
      Forward().run([](Array y, int n) { return std::pair(y * y, std::tuple(y * n, 5.0)); }, x, 4);
  EXPECT_EQ(square.dx.item<double>(), 6);
  EXPECT_EQ(std::get<0>(rest).dx.item<double>(), 4);
  EXPECT_EQ(std::get<1>(rest).dx.item<double>(), 0);

  Forward forward;
  const std::vector<Dual> leaves = forward.run([&] {
    const Line line =
        tree_map([&](Array p) { return forward.wrap({p, ones_like(p)}); }, Line{2.0, 7.0});
    return Line{line.slope * line.offset, line.slope};
  });
  ASSERT_EQ(leaves.size(), 2);
  EXPECT_EQ(leaves[0].dx.item<double>(), 9);
  EXPECT_EQ(leaves[1].x.item<double>(), 2);
}

/// Carries nothing extra, and replaces every sine, also of a constant, with a cosine.
struct SineToCosine : Interpreter<Array> {
  Array lift(const Array& constant) override { return constant; }
  bool intercepts(const ir::Op& /*op*/) override { return true; }
  std::vector<Array> apply(const ir::Op& op, std::span<const Array> x) override {
    if (op.is(ir::kSin)) return {cos(x[0])};
    return op.programs().empty() ? op(x) : fallback(op, x);
  }
};

TEST(Interpreter, CanInterceptOpsOnConstants) {
  const Array c = array(0.25);
  const auto f = [&](std::map<std::string, Array> in) {
    in["y"] = fori_loop(0, 2, [&](Array, Array y) { return sin(y) + sin(c); }, in["x"]);
    return in;
  };
  const auto out = SineToCosine().run(f, std::map<std::string, Array>{{"x", array(1.0)}});
  EXPECT_NEAR(out.at("y").item<double>(), std::cos(std::cos(1) + std::cos(0.25)) + std::cos(0.25),
              1e-14);
}

TEST(Interpreter, MayLiftAllConstantsToOneValue) {
  // Counts the ops on the longest path from the inputs.
  struct Depth {
    Array ops;
    ir::Type type;
  };
  struct Depths : Interpreter<Depth> {
    Depth lift(const Array& constant) override { return {zero, constant.type()}; }
    ir::Type type_of(const Depth& x) override { return x.type; }
    std::vector<Depth> apply(const ir::Op& op, std::span<const Depth> x) override {
      if (!op.programs().empty()) return fallback(op, x);
      return {{maximum(x.front().ops, x.back().ops) + 1, x[0].type}};
    }
    Array zero = array(0);
  } depths;
  const auto f = [](Array x) {
    return fori_loop(0, 5, [](Array, Array y) { return sin(y) * 2; }, x);
  };
  EXPECT_EQ(depths.run(f, Depth{depths.zero, {f32, {}}}).ops.item<int>(), 10);
}

TEST(Interpreter, RunsAProgram) {
  const Array x = points();
  const std::vector<Dual> in{{x, ones_like(x)}};
  EXPECT_TRUE(is_close(Forward().run_program(make_ir(x_sin_x)(x), in)[0].dx, sin(x) + x * cos(x),
                       kClose64));
}

/// Gives the same values for any op.
struct Fixed : Interpreter<Dual> {
  explicit Fixed(std::vector<Dual> values) : Interpreter("fixed"), answer(std::move(values)) {}
  Dual lift(const Array& constant) override { return {constant, constant}; }
  std::vector<Dual> apply(const ir::Op& op, std::span<const Dual> in) override {
    return op.programs().empty() ? answer : fallback(op, in);
  }
  std::vector<Dual> answer;
};

TEST(Interpreter, ReportsFaultyRules) {
  const Array x = points(), one = array(1.0);
  const auto f = [](Array y) { return sin(y); };
  const auto loop = [](Array y) {
    return fori_loop(0, 2, [](Array, Array z) { return sin(z); }, y);
  };
  const auto rows = [](Array y) { return sequential_map(sin, y); };
  const auto fails = [&](const std::vector<Dual>& answer, const Function& g, const Dual& in,
                         const char* text) {
    return throws([&] { Fixed(answer).run(g, in); }, text);
  };
  EXPECT_TRUE(
      fails({}, f, {x, x}, "the rule of fixed for `sin` gives 0 values, but should give 1"));
  EXPECT_TRUE(fails({{one, one}}, f, {x, x}, "gives a value of f64[], but should give f64[2]"));
  EXPECT_TRUE(fails({{x, one}}, loop, {x, x}, "{f64[2], f64[2]} and {f64[2], f64[]}"));
  EXPECT_TRUE(fails({}, rows, {x, one}, "the leaf f64[], which cannot be split into 2 rows"));
}

TEST(Interpreter, ReportsMisuse) {
  const Dual x{array(1.0), array(1.0)};
  Forward forward;
  EXPECT_TRUE(throws([&] { forward.wrap(x); }, "Forward is not running"));
  EXPECT_TRUE(throws([&] { forward.run([&](Array) { return forward.run(sin, x).x; }, x); },
                     "running already"));
  Array leaked;
  forward.run([&](Array y) { leaked = y; }, x);
  EXPECT_ERROR(leaked + 1, "traced by Forward, which has ended");
  EXPECT_EQ(forward.run(cos, Dual{array(0.0), array(1.0)}).x.item<double>(), 1);
}

TEST(Op, ChecksItsParametersAndOperands) {
  const ir::Op reshape = ir::kReshape({{1, 2}}), add = ir::kAdd;
  EXPECT_EQ(reshape.as<ir::Reshape>().shape, Shape({1, 2}));
  EXPECT_TRUE(throws([&] { reshape.as<ir::Dot>(); }, "reshape has no parameters of this type"));
  EXPECT_TRUE(throws([&] { add.with(ir::Dot{}); }, "add has no parameters of this type"));
  EXPECT_TRUE(throws([] { ir::Op(ir::kDot).as<ir::Dot>(); }, "needs its parameters"));
  EXPECT_TRUE(equals(reshape(add(points(), points())), array({{1.0, -3.0}})));
  EXPECT_ERROR(add(points(), arange(2)), "i32[2]");
  EXPECT_ERROR(add({points(), Array()}), "has no value");
  EXPECT_ERROR(ir::Op(ir::kBarrier)(points(), points()), "it has 2 results, not one");
}

}  // namespace
}  // namespace weft::testing
