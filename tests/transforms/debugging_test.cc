// WEFT_DISABLE_JIT, WEFT_DEBUG_NANS and the warning about retracing. That the environment sets them
// is tested in tests/examples/switches_test.cc.
#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "tests/support/expect.h"
#include "weft/core/execute/executable.h"
#include "weft/core/switches.h"
#include "weft/weft.h"

namespace weft {
namespace {

using detail::switches;
using ::testing::ElementsAre, ::testing::HasSubstr;
using testing::equals, testing::is_close, testing::throws;

const bool kHasDevices = (set_cpu_device_count(4), true);

template <bool detail::Switches::* kSwitch>
class With : public ::testing::Test {
  void SetUp() override { switches().*kSwitch = true; }
  void TearDown() override { switches().*kSwitch = false; }
};
using DisableJit = With<&detail::Switches::disable_jit>;
using DebugNans = With<&detail::Switches::debug_nans>;

TEST_F(DisableJit, CallsFunctionsAndLoopBodiesOnValues) {
  std::vector<float> seen;
  const auto see = [&](const Array& x) { return seen.push_back(x.item<float>()), x; };
  const auto f = jit([&](Array x) {
    x = cond(see(x) > 0, [&](Array v) { return see(v + 1); }, [&](Array v) { return see(-v); }, x);
    x = while_loop([](Array v) { return v < 10; }, [&](Array v) { return see(v * 3); }, x);
    x = fori_loop(1, 3, [&](Array i, Array v) { return see(v + i); }, x);
    const auto step = [&](Array c, Array row) { return std::pair(see(c + row), c); };
    return scan(step, x, array({100.f, 200.f}), {.reverse = true}).second;
  });
  const std::int64_t compiles = detail::compile_count();
  EXPECT_TRUE(equals(f(1.f), array({221.f, 21.f})));
  EXPECT_THAT(seen, ElementsAre(1, 2, 6, 18, 19, 21, 221, 321));
  EXPECT_TRUE(equals(grad([&](Array x) { return sum(f(x)); })(array(1.f)), array(18.f)));
  EXPECT_EQ(seen.size(), 16);
  EXPECT_EQ(f.trace_count(), 0);
  EXPECT_EQ(detail::compile_count(), compiles);
}

TEST_F(DisableJit, KeepsTheTypesAndErrorsOfLoops) {
  const auto add = [](Array c, Array row) { return std::pair(c + row, c); };
  EXPECT_TRUE(equals(scan(add, 0.0, array({1.f, 2.f})).second, array({0.f, 1.f})));
  EXPECT_TRUE(equals(scan(add, 0.0, zeros({0})).second, zeros({0})));
  EXPECT_TRUE(equals(fori_loop(0, 2, [](Array, Array) { return 7; }, array(1.f)), array(7.f)));
  EXPECT_ERROR(scan(add, array(0.f), ones({2, 3})), "the carry changes type");
  const auto always = [](Array v) { return v == v; };
  EXPECT_ERROR(while_loop(always, [](Array v) { return v; }, 1, {.max_steps = 3}), "max_steps = 3");
}

TEST_F(DisableJit, RunsALoopWhoseTripsDifferByRow) {
  const auto grow = [](Array x) {
    return while_loop([](Array v) { return v < 10; }, [&](Array v) { return v * x; }, 1.f);
  };
  const std::int64_t compiles = detail::compile_count();
  EXPECT_TRUE(equals(vmap(jit(grow))(array({2.f, 5.f})), array({16.f, 25.f})));
  EXPECT_EQ(detail::compile_count(), compiles);
}

TEST_F(DisableJit, LeavesResultsOnTheirDevices) {
  NEEDS_DEVICES(4);
  const auto share = pmap([](Array x) { return x / psum(x, "i"); }, {.axis_name = "i"});
  const Array shares = share(array({1.f, 3.f}));
  EXPECT_TRUE(equals(shares, array({0.25f, 0.75f})));
  EXPECT_THAT(shares.devices(), ElementsAre(devices()[0], devices()[1]));
  EXPECT_EQ(share.trace_count(), 0);
  EXPECT_TRUE(throws([&] { share(ones({5})); }, "cannot map 5 rows over 4 devices"));
  EXPECT_THAT(jit(sin, {.device = devices()[1]})(ones({2})).devices(), ElementsAre(devices()[1]));
}

TEST_F(DisableJit, StillTracesWhatIsLookedAt) {
  const auto f =
      pmap([](Array x) { return fori_loop(0, 9, [](Array, Array v) { return sin(v); }, x); });
  for (const std::string& text : {f.lower(ones({2})).ir(), format_as(make_ir(f)(ones({2})))}) {
    EXPECT_THAT(text, ::testing::AllOf(HasSubstr("pmap"), HasSubstr("scan")));
  }
}

// Each of these is on one line, which the errors must name.
// clang-format off
constexpr Location kLogLine = Location::current(); Array logarithm(const Array& x) { return log(x); }
constexpr Location kOtherLine = Location::current(); Array other_logarithm(const Array& x) { return log(x); }
constexpr Location kNormLine = Location::current(); Array norm(const Array& x) { return sqrt(sum(x * x)); }
// clang-format on

TEST_F(DebugNans, NamesThePrimitiveTheLineAndTheOperands) {
  const Array x = array({{1.f, 2.f}, {-3.f, 4.f}});
  const char* message = "log: the result f32[2,2] is NaN at [1,0], from -3";
  // The comparison would hide the NaN from a check of the results.
  const auto f = [](const Array& v) { return sum(logarithm(v)) > 0; };
  EXPECT_TRUE(throws([&] { f(x); }, message, kLogLine));
  EXPECT_TRUE(throws([&] { jit(f)(x); }, message, kLogLine));
  EXPECT_TRUE(throws([&] { f(-ones({100'000})); }, "log: the result f32[100000]", kLogLine));
  EXPECT_TRUE(throws([&] { jit(logarithm)(x); }, message, kLogLine));
  EXPECT_TRUE(throws([&] { jit(other_logarithm)(x); }, message, kOtherLine));
  EXPECT_TRUE(equals(jit(f)(abs(x)), array(true)));
  EXPECT_ERROR(array({1., 0.}).astype(f16) / 0,
               "div: the result f16[2] is NaN at [1], from 0 and 0");
  EXPECT_ERROR(linalg::cholesky(-eye(2)), "cholesky: the result f32[2,2] is NaN");
}

TEST_F(DebugNans, StopsAtTheFirstOneInALoop) {
  // 20 becomes 3.0, 1.1, 0.093 and -2.4, which has no logarithm.
  const auto f = [](Array x) {
    const auto step = [](Array i, Array v) { return debug_print("{}", i), logarithm(v); };
    return fori_loop(0, 100, step, x);
  };
  for (const bool disable_jit : {false, true}) {
    switches().disable_jit = disable_jit;
    ::testing::internal::CaptureStdout();
    EXPECT_TRUE(throws([&] { jit(f)(20.f); }, "log: the result f32[] is NaN, from -2.3", kLogLine));
    EXPECT_EQ(::testing::internal::GetCapturedStdout(), "0\n1\n2\n3\n4\n");
  }
  switches().disable_jit = false;
}

TEST_F(DebugNans, NamesTheForwardLineInABackwardPass) {
  const Array origin = zeros({3});
  const auto looped = [](Array x) {
    return fori_loop(0, 2, [&](Array, Array total) { return total + norm(x); }, 0.f);
  };
  EXPECT_TRUE(equals(jit(looped)(origin), array(0.f)));
  EXPECT_TRUE(throws([&] { grad(norm)(origin); }, "mul: the result f32[3] is NaN", kNormLine));
  EXPECT_TRUE(throws([&] { jit(grad(norm))(origin); }, "mul: the result f32[3] is NaN", kNormLine));
  EXPECT_TRUE(throws([&] { jit(grad(looped))(origin); }, "is NaN", kNormLine));
}

TEST_F(DebugNans, StopsAllDevices) {
  NEEDS_DEVICES(3);
  const auto f = pmap([](Array x) { return psum(logarithm(x), "i"); }, {.axis_name = "i"});
  const auto scaled = jit([&](Array x) { return 2 * f(x + 1); });
  EXPECT_TRUE(throws([&] { f(array({1.f, -1.f, 1.f})); }, "from -1", kLogLine));
  EXPECT_TRUE(throws([&] { scaled(array({1.f, -3.f})); }, "from -2", kLogLine));
  EXPECT_TRUE(equals(f(ones({3})), zeros({3})));
}

TEST_F(DebugNans, LetsDataHoldThemUntilSomethingComputes) {
  const Array x = array({1.f, NAN});
  const auto cleaned = [](const Array& v) { return sum(where(isfinite(v), v, 0).reshape({2, 1})); };
  EXPECT_TRUE(testing::gives(cleaned, {x}, array(1.f)));
  EXPECT_ERROR(sum(x), "reduce_sum: the result f32[] is NaN, and an operand had one already");
}

TEST_F(DebugNans, FindsNoneInsideWeftsOwnFunctions) {
  const Array x = array({-200.f, -1.f, 0.f, 1.f, 200.f}), masked = array({-INFINITY, 0.f, 1.f});
  const std::function<Array(const Array&)> functions[] = {
      [](const Array& v) { return nn::softmax(v) + nn::log_softmax(v) + logsumexp(v); },
      [](const Array& v) { return nn::relu(v) + nn::gelu(v) + nn::elu(v) + nn::softplus(v); },
      [](const Array& v) { return nn::sigmoid(v) + nn::silu(v) + logaddexp(v, v); },
      [](const Array& v) { return pow(v, 2) + pow(abs(v) + 1, v / 100) + pow(0 * v, 2.5); },
      [](const Array& v) { return prod(v) + cumprod(v) + max(v) + abs(v) + sort(v) + var(v); },
  };
  for (const auto& f : functions) {
    const auto slope = grad([&](const Array& v) { return sum(f(v)); });
    EXPECT_TRUE(is_close(slope(x), jit(slope)(x)));
  }
  EXPECT_EQ(nn::softmax(masked)[0].item<float>(), 0);
  EXPECT_EQ(logaddexp(masked, masked)[0].item<float>(), -INFINITY);
  EXPECT_EQ(logaddexp(masked, 2)[0].item<float>(), 2);
}

std::string warning_from(int calls, const std::function<void(int)>& call) {
  ::testing::internal::CaptureStderr();
  for (int i = 0; i < calls; ++i) call(i);
  return ::testing::internal::GetCapturedStderr();
}

TEST(Retracing, WarnsOnceAndNamesANumber) {
  const auto step = jit([](Array x, bool, double rate) { return x * rate; });
  const int line = Location::current().line() - 1;
  EXPECT_EQ(warning_from(21, [&](int i) { step(1.f, i % 2 == 0, i / 4.0); }),
            "tests/transforms/debugging_test.cc:" + std::to_string(line) +
                ": jit: warning: this function has been traced 10 times, because argument 3 keeps "
                "changing (1, 1.25, ...). It is not an Array, so each value is compiled anew: "
                "declare it as an Array\n");
}

struct Batch {
  std::vector<Array> parts;
  std::string label = {};
};

/// Traces a function of a batch, and compiles nothing.
std::string warning_for(int calls, const std::function<Batch(int)>& batch) {
  const auto f = jit([](Array x, const Batch&) { return x; });
  return warning_from(calls, [&](int i) { make_ir([&] { return f(1.f, batch(i)); })(); });
}

TEST(Retracing, NamesWhatChangesInsideATree) {
  EXPECT_THAT(
      warning_for(12, [](int i) { return Batch{{ones({2}), ones({i, 3})}}; }),
      HasSubstr("the type of `parts.1` of argument 2 keeps changing (f32[4,3], f32[5,3], ...)"));
  EXPECT_THAT(warning_for(12, [](int i) { return Batch{std::vector(i, ones({2}))}; }),
              HasSubstr("the size of `parts` of argument 2 keeps changing (4, 5, ...)"));
  EXPECT_THAT(warning_for(12, [](int i) { return Batch{{}, std::to_string(i)}; }),
              HasSubstr("`label` of argument 2 keeps changing. It is not an Array"));
}

TEST(Retracing, IsSilentForAFewShapesOrWhenTurnedOff) {
  EXPECT_EQ(warning_for(100, [](int i) { return Batch{{ones({i % 9})}}; }), "");
  switches().warn_retraces = false;
  EXPECT_EQ(warning_for(12, [](int i) { return Batch{{ones({i})}}; }), "");
  switches().warn_retraces = true;
}

TEST(Retracing, NamesACapturedTracer) {
  Array captured;
  const auto f = jit([&](Array x) { return x * captured; });
  const auto outer = make_ir([&](Array w) { return captured = w, f(1.f); });
  EXPECT_THAT(warning_from(10, [&](int) { outer(2.f); }), HasSubstr("captures a value"));
}

}  // namespace
}  // namespace weft
