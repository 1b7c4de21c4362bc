// Each test breaks one rule of a correct primitive, and check_rules must name that kind of rule.
#include <algorithm>
#include <cmath>
#include <string>
#include <tuple>
#include <utility>

#include "tests/support/expect.h"

namespace weft::testing {
namespace {

enum class Fault { kNone, kExpand, kJvp, kTranspose, kBatch, kUnmappedOperand };

struct Faulty {
  Fault fault;
};

/// The running sum of `x`, times the scalar `gain`. A fault is an error of 1%, or a wrong axis.
const Primitive<Faulty> kRunningSum(
    "running_sum",
    {
        .type = [](Faulty, ir::Type x, ir::Type) { return x; },
        .expand =
            [](Faulty p, Array x, Array gain) {
              return cumsum(x, {.reverse = p.fault == Fault::kExpand}) * gain;
            },
        .host =
            [](Faulty, std::span<const double> x, std::span<const double> gain,
               std::span<double> y) {
              double total = 0;
              std::ranges::transform(x, y.begin(),
                                     [&](double item) { return (total += item) * gain[0]; });
            },
        .jvp =
            [](Faulty p, Array x, Array gain, Array, Array dx, Array d_gain) {
              return kRunningSum(p)(dx, gain) +
                     cumsum(x) * d_gain * (p.fault == Fault::kJvp ? 1.01 : 1);
            },
        .transpose =
            [](Faulty p, Array, Array gain, Array dy) {
              return std::pair(
                  cumsum(dy, {.reverse = true}) * gain * (p.fault == Fault::kTranspose ? 1.01 : 1),
                  none);
            },
        .batch =
            [](Faulty p, Array x, BatchOperand gain) {
              const Array sums = cumsum(x, {.axis = p.fault == Fault::kBatch ? 0 : 1});
              if (gain.is_mapped) return sums * expand_dims(gain.array, 1);
              return p.fault == Fault::kUnmappedOperand ? sums : sums * gain.array;
            },
    });

void check(Fault fault, const CheckRulesOptions& options = {}) {
  const auto f = [&](Array x, Array gain) { return kRunningSum({fault})(x, gain); };
  check_rules(f, std::tuple(array({1.0, -2.0, 0.5, 3.0}), 1.5), options);
}

/// The check of this name fails with `text`, and the others that are listed pass.
void expect_caught(Fault fault, const std::string& name, const char* text,
                   const std::vector<std::string>& passing) {
  EXPECT_TRUE(throws([&] { check(fault); }, text));
  EXPECT_TRUE(throws([&] { check(fault, {.checks = {name}}); }, text));
  EXPECT_NO_THROW(check(fault, {.checks = passing}));
}

TEST(CheckRules, PassesCorrectRules) { EXPECT_NO_THROW(check(Fault::kNone)); }

TEST(CheckRules, CatchesAWrongImplementation) {
  EXPECT_TRUE(throws([] { check(Fault::kExpand); }, "an expand rule and its host rule disagree"));
}

TEST(CheckRules, CatchesAWrongJvpRule) {
  expect_caught(Fault::kJvp, "jvp", "jvp of the function gives", {"jit", "transpose", "vmap"});
}

TEST(CheckRules, CatchesAWrongTransposeRule) {
  expect_caught(Fault::kTranspose, "transpose", "a transpose rule is wrong",
                {"jit", "jvp", "vmap"});
}

TEST(CheckRules, CatchesAWrongBatchRule) {
  for (const Fault fault : {Fault::kBatch, Fault::kUnmappedOperand}) {
    expect_caught(fault, "vmap", "a batch rule is wrong", {"jit", "jvp", "transpose"});
  }
}

TEST(CheckRules, CatchesAHostRuleThatIsNotPure) {
  static const Primitive<> kTicket("ticket", {.type = [](ir::Type) { return ir::Type{i32, {}}; },
                                              .host =
                                                  [](HostBuffer, std::span<int> y) {
                                                    static int next = 0;
                                                    y[0] = next++;
                                                  }});
  const auto f = [](Array x) { return kTicket(x); };
  EXPECT_ERROR(check_rules(f, 1.0), "jit gives 1 where a call op by op gives 0");
}

TEST(CheckRules, CatchesWrongCustomDerivatives) {
  const auto with_slope = [](double factor) {
    return custom_vjp(
        sin, [](Array x) { return std::pair(sin(x), x); },
        [=](Array x, Array dy) { return factor * cos(x) * dy; });
  };
  const auto offset = custom_jvp(sin, [](Array x, Array) { return std::pair(sin(x), cos(x)); });
  EXPECT_NO_THROW(check_rules(with_slope(1), 0.5));
  EXPECT_ERROR(check_rules(with_slope(1.01), 0.5), "vjp of the function gives");
  EXPECT_ERROR(check_rules(offset, 0.5, {.checks = {"transpose"}}), "not linear in its tangents");
}

TEST(CheckRules, PassesBuiltInRulesOnTreesOfAnyDtype) {
  NEEDS_DEVICES(2);
  struct Model {
    Array w, rows;
    int steps;
  };
  const auto f = [](const Model& model, Array x) {
    const auto step = [&](Array, Array y) { return nn::softmax(matmul(model.w[model.rows], y)); };
    const Array y = fori_loop(0, model.steps, step, x);
    return std::pair(y, model.rows * 2);
  };
  const Model model{random::normal(random::key(0), {3, 3}), array({2, 0, 2}), 2};
  EXPECT_NO_THROW(check_rules(f, std::tuple(model, array({0.f, 1.f, -1.f}))));
  EXPECT_NO_THROW(check_rules([](Array n) { return n / 2 + n % 3; }, arange(5)));
  EXPECT_NO_THROW(check_rules(pmap([](Array x) { return psum(x * x, "i"); }, {.axis_name = "i"}),
                              array({1.0, 2.0})));
}

TEST(CheckRules, TakesATolerance) { EXPECT_NO_THROW(check(Fault::kTranspose, {.tolerance = 0.1})); }

TEST(CheckRules, RefusesBadOptions) {
  EXPECT_ERROR(check_rules(sin, 1.0, {.checks = {"grad"}}), "transpose");
  EXPECT_ERROR(check_rules(sin, 1.0, {.checks = {}}), "checks is empty");
  EXPECT_ERROR(check_rules(sin, 1.0, {.tolerance = -1}), "must not be negative");
  EXPECT_ERROR(check_rules(sin, Array()), "has no value");
}

}  // namespace
}  // namespace weft::testing
