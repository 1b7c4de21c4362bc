// Branches and loops, by themselves and under every transformation.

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

Array joined(const Pair& pair) { return concatenate({ravel(pair.first), ravel(pair.second)}); }

Function summed(const Function& f) {
  return [f](const Array& x) { return sum(f(x)); };
}

/// `vmap` is a loop over the rows, also for the gradient, taken inside or outside.
void expect_maps_like_a_loop(const Function& f, const Array& rows) {
  std::vector<Array> values, slopes;
  for (int i = 0; i < rows.shape(0); ++i) {
    values.push_back(f(rows[i]));
    slopes.push_back(grad(summed(f))(rows[i]));
  }
  EXPECT_TRUE(is_close(vmap(f)(rows), stack(values)));
  EXPECT_TRUE(is_close(jit(vmap(grad(summed(f))))(rows), stack(slopes)));
  EXPECT_TRUE(is_close(jit(grad(summed(vmap(f))))(rows), stack(slopes)));
}

/// The elements that all scans in a program stack, and that its loops have room to record.
std::int64_t stacked_elements(const ir::Program& program) {
  std::int64_t count = 0;
  std::vector<bool> is_unwritten(program.var_count());
  for (const ir::Equation& equation : program.equations()) {
    if (equation.op.is(ir::kCall) || equation.op.is(ir::kCond)) {
      for (const ir::Program& nested : equation.op.programs()) count += stacked_elements(nested);
    }
    if (equation.op.name() == "unwritten") is_unwritten[equation.outputs[0]] = true;
    if (equation.op.is(ir::kBroadcast) && is_unwritten[equation.inputs[0]]) {
      count += program.type(equation.outputs[0]).size();
    }
    if (!equation.op.is(ir::kScan)) continue;
    for (std::size_t i = equation.op.as<ir::Scan>().carries; i < equation.outputs.size(); ++i) {
      count += program.type(equation.outputs[i]).size();
    }
  }
  return count;
}

std::string printed_by(const std::function<void()>& f) {
  ::testing::internal::CaptureStdout();
  f();
  return ::testing::internal::GetCapturedStdout();
}

/// x to the first power at which it reaches 10.
Array grow(const Array& x, const LoopOptions& options) {
  return while_loop([](const Array& c) { return c < 10; }, [&](const Array& c) { return c * x; }, x,
                    options);
}

TEST(Semantics, CfVmapWhile) {
  const auto doublings = [](const Array& x) {
    return joined(while_loop([](const Pair& c) { return c.first < 10; },
                             [](const Pair& c) { return Pair(c.first * 2, c.second + 1); },
                             {x, 0}));
  };
  EXPECT_TRUE(gives(vmap(doublings), {array({1, 6, 50})}, array({{16, 4}, {12, 1}, {50, 0}})));
}

TEST(Semantics, CfCondGrad) {
  const Function f = [](const Array& x) { return cond(x > 0, sqrt, negative, x); };
  const Array x = array({-1.f, 0.f, 4.f}), slopes = array({-1.f, -1.f, 0.25f});
  EXPECT_TRUE(gives(vmap(grad(f)), {x}, slopes));
  EXPECT_TRUE(gives(grad(summed(vmap(f))), {x}, slopes));
  EXPECT_TRUE(gives(grad([](const Array& v) { return sum(where(v > 0, sqrt(v), -v)); }), {x},
                    array({NAN, NAN, 0.25f})));
}

TEST(Semantics, CfSwitch) {
  const auto pick = [](const Array& k) {
    return switch_case(k, std::tuple{[] { return 10; }, [] { return 20; }, [] { return 30; }});
  };
  EXPECT_TRUE(gives(vmap(pick), {array({-1, 1, 9})}, array({10, 20, 30})));
  EXPECT_TRUE(gives(pick, {array(std::int64_t{1} << 32)}, array(30)));
  EXPECT_TRUE(pick(1).is_weak());
  EXPECT_TRUE(gives([](const Array& p) { return cond(p, [] { return 1; }, [] { return 0; }); },
                    {array(-2)}, array(1)));
  EXPECT_ERROR(cond(true, [] { return array(1.f); }, [] { return array(1); }), "i32[] and f32[]");
  const auto mixed = [](Array p) {
    return cond(p, [] { return array(1.f); }, [] { return array(1); });
  };
  EXPECT_TRUE(throws([&] { jit(mixed)(true); }, "i32[] and f32[]"));
}

TEST(Semantics, CfScanReverse) {
  const auto digits = [](const Array& xs) {
    return joined(
        scan([](Array c, Array x) { return Pair(c * 10 + x, c); }, 0, xs, {.reverse = true}));
  };
  EXPECT_TRUE(gives(digits, {array({1, 2, 3})}, array({321, 32, 3, 0})));
}

TEST(Semantics, CfScanIntCarry) {
  const auto f = [](const Array& w) {
    const auto step = [&](const Pair& c, const Array& x) {
      return std::pair{Pair(c.first + 1, c.second * w + c.first * x), none};
    };
    return scan(step, std::pair{0, array(1.f)}, array({1.f, 2.f, 3.f})).first.second;
  };
  EXPECT_TRUE(gives(grad(f), {array(2.f)}, array(14.f)));
}

TEST(Semantics, CfZeroTrips) {
  const auto add = [](const Array& c, const Array& x) { return Pair(c + x, ones({2})); };
  EXPECT_TRUE(gives([&](const Array& c) { return scan(add, c, zeros({0})).first; }, {array(5.f)},
                    array(5.f)));
  EXPECT_TRUE(gives([&](const Array& c) { return scan(add, c, zeros({0})).second; }, {array(5.f)},
                    zeros({0, 2})));
  const auto count = [](const Array& low, const Array& high) {
    return fori_loop(low, high, [](const Array&, const Array& c) { return c + 1; }, 0);
  };
  EXPECT_TRUE(gives(count, {array(3), array(1)}, array(0)));
  const auto multiply = [](const Array& c, const Array& x) { return Pair(c * x, c); };
  EXPECT_TRUE(gives(grad([&](const Array& c) { return scan(multiply, c, zeros({0})).first; }),
                    {array(5.f)}, array(1.f)));
}

TEST(Semantics, CfCarrySwap) {
  const auto swap = [](const Array& n) {
    return joined(fori_loop(0, n,
                            [](const Array&, const Pair& c) { return Pair(c.second, c.first); },
                            {array({1, 2}), array({3, 4})}));
  };
  EXPECT_TRUE(gives(swap, {array(3)}, array({3, 4, 1, 2})));
  const auto fibonacci = [](const Array& n) {
    const auto step = [](const Array&, const Pair& c) {
      return Pair(c.second, c.first + c.second);
    };
    return joined(fori_loop(0, n, step, {array({0}), array({1})}));
  };
  EXPECT_TRUE(gives(fibonacci, {array(5)}, array({5, 8})));
}

TEST(Semantics, CfCarryType) {
  const auto add = [](const Array& c, const Array& x) { return std::pair{c + x, none}; };
  EXPECT_TRUE(gives([&](const Array& xs) { return scan(add, 0, xs).first; }, {array({1, 2}, f16)},
                    array(3, f16)));
  EXPECT_ERROR(scan(add, array(0), array({1.f, 2.f})),
               "goes in as i32[], and the body returns f32[]");
  const auto is_short = [](const Array& c) { return sum(c) < 3; };
  const auto append = [](const Array& c) { return concatenate({c, array({1})}); };
  EXPECT_ERROR(while_loop(is_short, append, array({1})), "i32[1], and the body returns i32[2]");
  const auto widens = [&](const Array& xs) { return scan(add, array(0), xs).first; };
  const auto grows = [&](const Array& c) { return while_loop(is_short, append, c); };
  EXPECT_TRUE(throws([&] { jit(widens)(array({1.f, 2.f})); }, "the body returns f32[]"));
  EXPECT_TRUE(throws([&] { jit(grows)(array({1})); }, "the body returns i32[2]"));
}

TEST(Semantics, CfWhileGrad) {
  const Function f = [](const Array& x) { return grow(x, {}); };
  EXPECT_TRUE(gives([&](const Array& x) { return joined(jvp(f, x, array(1.f))); }, {array(2.f)},
                    array({16.f, 32.f})));
  EXPECT_TRUE(throws([&] { grad(f)(array(2.f)); }, "add {.max_steps = n}"));
  EXPECT_TRUE(throws([&] { jit(grad(f))(array(2.f)); }, "control_test.cc"));
  const auto fourth = [](const Array& x) {
    return fori_loop(0, 3, [&](const Array&, const Array& c) { return c * x; }, x);
  };
  EXPECT_TRUE(gives(grad(fourth), {array(2.f)}, array(32.f)));
}

TEST(Semantics, CfCarrySpreads) {
  struct Queue {
    Array first, second, third;
  };
  const Function f = [](const Array& x) {
    const auto shift = [&](const Queue& c) {
      return std::pair{Queue{c.second, c.third, c.third * x}, none};
    };
    return scan(shift, {1., 1., 1.}, none, {.length = 4}).first.first;
  };
  EXPECT_TRUE(gives(vmap(f), {array({2.f, 3.f})}, array({4.f, 9.f})));
  EXPECT_TRUE(gives(grad(f), {array(3.f)}, array(6.f)));
}

TEST(Control, BareNumbersSettleToTheTypesThatTheyMeet) {
  const Array half = array(0.5f);
  EXPECT_TRUE(equals(cond(false, [&] { return half; }, [] { return 2; }), array(2.f)));
  EXPECT_TRUE(
      equals(fori_loop(0, 4, [&](auto i, auto c) { return c + half * i; }, 0.0), array(3.f)));
  EXPECT_TRUE(equals(fori_loop(0, 2, [](auto, auto) { return 7; }, half), array(7.f)));
  const Array weak = fori_loop(0, std::size_t{3}, [](auto, auto c) { return c * 2; }, 0.1);
  EXPECT_TRUE(weak.is_weak());
  EXPECT_EQ(weak.item<double>(), 0.8);
}

TEST(Control, MistakesNameTheLine) {
  const auto same = [](const Array& c) { return c; };
  const auto keep = [](const Array& c, const auto&) { return Pair(c, c); };
  const auto longer = [](std::vector<Array> c) { return std::vector{c[0], c[0]}; };
  const auto never = [](const auto&) { return false; };
  EXPECT_ERROR(cond(ones({2}), same, same, 1), "must be a scalar, not f32[2]");
  EXPECT_ERROR(cond(true, same, [](Array x) { return x[0]; }, ones({2})), "f32[] and f32[2]");
  EXPECT_ERROR(switch_case(1.5, std::tuple{same}, 1), "one integer");
  EXPECT_ERROR(while_loop(same, same, ones({2})), "one bool, not f32[2]");
  EXPECT_ERROR(while_loop(never, longer, std::vector{ones({})}), "differ in structure");
  EXPECT_ERROR(while_loop(never, same, 1, {.max_steps = -1}), "negative");
  EXPECT_ERROR(fori_loop(0, 2.5, add, 1), "one integer");
  EXPECT_ERROR(scan(keep, 0, Pair(ones({2}), ones({3}))), "2 != 3");
  EXPECT_ERROR(scan(keep, 0, ones({2}), {.length = 3}), "length is 3");
  EXPECT_ERROR(scan(keep, 0, ones({})), "no leading axis");
  EXPECT_ERROR(scan(keep, 0, none), ".length");
}

TEST(Control, AStaticMemberOfACarryCannotChange) {
  struct State {
    Array x;
    int step;
  };
  const auto body = [](const Array&, const State& s) { return State{s.x, s.step + 1}; };
  EXPECT_ERROR(fori_loop(0, 2, body, State{1.f, 0}), "not an array");
}

TEST(Control, SequentialMapIsALoopOverRows) {
  const auto f = [](const Array& xs) {
    return joined(sequential_map([](const Pair& p) { return Pair(sum(p.first), -p.second); },
                                 Pair(xs, xs[{slice(), 0}])));
  };
  EXPECT_TRUE(gives(f, {array({{1, 2}, {3, 4}})}, array({3, 7, -1, -3}, i64)));
}

TEST(Control, AnEagerLoopCompilesOnceForAllValues) {
  const auto power = [](const Array& x) {
    return fori_loop(0, 3, [&](const Array&, const Array& c) { return c * x; }, x);
  };
  grad(power)(array(2.0));
  const std::int64_t compiled = detail::compile_count();
  EXPECT_EQ(grad(power)(array(3.0)).item<double>(), 108);
  EXPECT_EQ(grad(power)(5.0).item<double>(), 500);
  EXPECT_EQ(detail::compile_count(), compiled);
}

TEST(MaxSteps, ThrowsOnlyIfTheLoopIsNotDone) {
  EXPECT_TRUE(
      gives([](const Array& x) { return grow(x, {.max_steps = 3}); }, {array(2.f)}, array(16.f)));
  const Function tight = [](const Array& x) { return grow(x, {.max_steps = 2}); };
  EXPECT_TRUE(throws([&] { tight(array(2.f)); }, "max_steps = 2"));
  EXPECT_TRUE(throws([&] { jit(tight)(array(2.f)); }, "control_test.cc"));
  EXPECT_TRUE(throws([&] { jit(grad(tight))(array(2.f)); }, "max_steps = 2"));
  EXPECT_TRUE(throws([&] { vmap(tight)(array({5.f, 2.f})); }, "max_steps = 2"));
  EXPECT_ERROR(fori_loop(0, 3, add, 0, {.max_steps = 2}), "3 steps");
}

TEST(MaxSteps, AllowsReverseMode) {
  const Function f = [](const Array& x) { return grow(x, {.max_steps = 8}); };
  EXPECT_TRUE(gives(grad(f), {array(2.f)}, array(32.f)));
  EXPECT_TRUE(gives(grad(grad(f)), {array(2.f)}, array(48.f)));
  expect_maps_like_a_loop(f, array({1.5f, 3.f, 20.f}));

  const auto power = [](const Array& x, const Array& n) {
    return fori_loop(0, n, [&](const Array&, const Array& c) { return c * x; }, 1.0,
                     {.max_steps = 5});
  };
  EXPECT_TRUE(
      gives(vmap(grad(power)), {full({3}, 2.f), array({0, 2, 5})}, array({0.f, 4.f, 80.f})));
}

TEST(MaxSteps, FinishedRowsDoNotSpoilTheGradient) {
  // One more step would take the root of a negative number.
  const Function f = [](const Array& x) {
    return while_loop([](const Array& c) { return c > 0; },
                      [](const Array& c) { return sqrt(c) - 2; }, x, {.max_steps = 4});
  };
  expect_maps_like_a_loop(f, array({-1.f, 1.f, 100.f}));
}

TEST(While, NeedsNoBoundWhereNoGradientPassesThroughIt) {
  const auto f = [](const Array& x) {
    const auto halve = [](const Pair& c) { return Pair(c.first / 2, c.second + 1); };
    return x * while_loop([](const Pair& c) { return c.first > 1; }, halve, {x, 0}).second;
  };
  EXPECT_TRUE(gives(grad(f), {array(7.f)}, array(3.f)));
}

Array recurrent(const Array& weights, const Array& inputs, bool reverse) {
  const auto step = [&](const Array& h, const Array& x) {
    const Array next = tanh(matmul(sin(weights), h) + x * h[0]);
    return Pair(next, sum(next * x));
  };
  return joined(scan(step, inputs[0], inputs, {.reverse = reverse}));
}

TEST(Scan, DerivativesAgreeWithFiniteDifferences) {
  const Array weights = array({{0.5, -0.3}, {0.2, 0.9}}),
              inputs = cos(arange(6, f64)).reshape({3, 2});
  for (const bool reverse : {false, true}) {
    check_grads([&](const Array& w, const Array& xs) { return recurrent(w, xs, reverse); },
                std::tuple{weights, inputs}, {.order = 2});
  }
  expect_maps_like_a_loop([&](const Array& w) { return recurrent(w, inputs, true); },
                          stack({weights, -weights}));
  expect_maps_like_a_loop([&](const Array& xs) { return recurrent(weights, xs, false); },
                          stack({inputs, 2 * inputs}));
}

TEST(Scan, ACarryThatIsNotUsedAddsNothingToTheGradient) {
  const auto f = [](const Array& x) {
    const auto step = [](const Array&, const Pair& c) { return Pair(2 * c.first, sqrt(c.second)); };
    return fori_loop(0, 2, step, {x, x}).first;
  };
  EXPECT_TRUE(gives(grad(f), {array(0.f)}, array(4.f)));
}

TEST(Scan, IsTransposedWithItsCounter) {
  const auto f = [](const Array& x) {
    return fori_loop(0, 3, [&](const Array& i, const Array& c) { return 2 * c + x[i]; }, 0.f);
  };
  EXPECT_TRUE(equals(linear_transpose(f, ones({3}))(array(1.f)), array({4.f, 2.f, 1.f})));
}

TEST(Residuals, InvariantsAreStoredOnceAndXsAreNotCopied) {
  constexpr int kSteps = 10, kWidth = 50;
  const auto layer = jit([](const Array& w, const Array& h) { return matmul(exp(w), h); });
  const auto scanned = [&](const Array& w, const Array& xs) {
    const auto step = [&](const Array& h, const Array& x) {
      return std::pair{layer(w, h) * x, none};
    };
    return sum(scan(step, ones({kWidth}), xs).first);
  };
  const auto bounded = [&](const Array& w) {
    const auto is_small = [](const Array& h) { return h[0] < 9; };
    const auto step = [&](const Array& h) { return layer(w, h); };
    return sum(while_loop(is_small, step, ones({kWidth}), {.max_steps = kSteps}));
  };
  const auto nested = [&](const Array& w) {
    const auto inner = [&](const Array&, const Array& h) { return layer(w, h); };
    const auto outer = [&](const Array&, const Array& h) { return fori_loop(0, 2, inner, h); };
    return sum(fori_loop(0, kSteps, outer, ones({kWidth})));
  };
  const Array w = zeros({kWidth, kWidth});
  // Of each step only the carry is kept.
  EXPECT_EQ(stacked_elements(make_ir(grad(scanned))(w, ones({kSteps, kWidth}))), kSteps * kWidth);
  EXPECT_EQ(stacked_elements(make_ir(grad(bounded))(w)), kSteps * kWidth);
  EXPECT_EQ(stacked_elements(make_ir(grad(nested))(w)), kSteps * 2 * kWidth);
}

TEST(Control, NestsFreely) {
  const Function f = [](const Array& x) {
    const auto step = [&](const Array& c, const Array& k) {
      const auto loop = [&](const Array& v) {
        return while_loop([](const Array& u) { return u < 4; },
                          [&](const Array& u) { return u + exp(x[1]); }, v, {.max_steps = 20});
      };
      const auto branch = [&](const Array& v) {
        return cond(v > x[0], [&] { return sin(v) * x[0]; }, [] { return 0.25; });
      };
      const Array next =
          switch_case(k, std::tuple{loop, branch, [](const Array& v) { return v * v; }}, c);
      return Pair(next, next * c);
    };
    return joined(scan(step, x[0], array({0, 1, 2, 1, 0})));
  };
  check_grads(jit(f), array({0.7, 0.3}), {.order = 2});
  expect_maps_like_a_loop(f, array({{0.7, 0.3}, {-0.4, 1.0}, {5.0, -1.0}}));
}

TEST(VmapOfCond, SharedWeightsGetNoNanAndAreNotCopiedForEachRow) {
  const auto loss = [](const Array& w, const Array& xs) {
    const auto row = [&](const Array& x) {
      return cond(x > 0, [&] { return sum(sqrt(w * x)); }, [&] { return x; });
    };
    return sum(vmap(row)(xs));
  };
  const Array w = array({1.f, 4.f});
  EXPECT_TRUE(gives(grad(loss), {w, array({-1.f, 4.f, 0.f})}, array({1.f, 0.5f})));
  EXPECT_TRUE(gives(grad(loss), {w, array({-1.f, -4.f, 0.f})}, zeros({2})));
  EXPECT_TRUE(gives(grad<1>(loss), {w, array({-1.f, 4.f, 0.f})}, array({1.f, 0.75f, 1.f})));
  EXPECT_TRUE(gives(grad(loss), {w, zeros({0})}, zeros({2})));
}

TEST(VmapOfCond, LoopsAndChecksDoNotActForOtherRows) {
  // Neither loop would end for a row that is not positive.
  for (const LoopOptions& options : {LoopOptions{}, LoopOptions{.max_steps = 5}}) {
    const auto f = [&](const Array& x) {
      return cond(x > 1, [&] { return grow(x, options); }, [&] { return x; });
    };
    EXPECT_TRUE(gives(vmap(f), {array({0.f, 2.f, 1.f, 4.f})}, array({0.f, 16.f, 1.f, 16.f})));
    EXPECT_TRUE(
        gives(vmap(vmap(f)), {array({{0.f, 1.f}, {0.f, 3.f}})}, array({{0.f, 1.f}, {0.f, 27.f}})));
  }
}

TEST(VmapOfCond, ABranchSeesItsOwnRowsIndex) {
  const auto f = [](const Array& x) {
    const auto count_up = [] {
      const auto step = [](const Array& c) { return c + axis_index("i"); };
      return while_loop([](const Array& c) { return c < 6; }, step, 0, {.max_steps = 6});
    };
    const auto report = [] {
      debug_print("row {}", axis_index("i"));
      return -1;
    };
    return cond(x, count_up, report);
  };
  Array result;
  EXPECT_EQ(printed_by([&] { result = vmap(f, {.axis_name = "i"})(array({0, 1, 0, 0, 1})); }),
            "row 0\nrow 2\nrow 3\n");
  EXPECT_TRUE(equals(result, array({-1, 6, -1, -1, 8})));
}

TEST(DebugPrint, PrintsInOrderWhenTheProgramRuns) {
  const auto f = jit([](const Array& x) {
    debug_print("start {} {{{}}}", x, 7);
    return fori_loop(
        0, 2,
        [](const Array& i, const Array& c) {
          debug_print("{1:.2f} at {0}", i, c[0]);
          return c * c;
        },
        x);
  });
  const Array x = array({1.5f, 2.f});
  const std::string expected = "start [1.5 2. ] {7}\n1.50 at 0\n2.25 at 1\n";
  EXPECT_EQ(printed_by([&] { make_ir(f)(x); }), "");
  EXPECT_EQ(printed_by([&] { f(x), f(x); }), expected + expected);
  EXPECT_EQ(printed_by([&] { grad(summed(f))(x); }), expected);
  EXPECT_EQ(printed_by([&] { jit(grad(summed(checkpoint(f))))(x); }), expected);
  EXPECT_EQ(printed_by([&] { debug_print("plain"); }), "plain\n");
  EXPECT_ERROR(debug_print("{} {}", x), "1 value");
  EXPECT_ERROR(debug_print("{:.2f}", x), "f32[2]");
}

TEST(DebugPrint, PrintsOnlyForRowsThatGetThere) {
  const auto countdown = [](const Array& n) {
    return while_loop([](const Array& c) { return c > 0; },
                      [](const Array& c) {
                        debug_print("{}", c);
                        return c - 10;
                      },
                      n);
  };
  EXPECT_EQ(printed_by([&] { vmap(countdown)(array({0, 21, 5})); }), "21\n5\n11\n1\n");
}

}  // namespace
}  // namespace weft::testing
