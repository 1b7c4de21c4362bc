// Primitives defined from outside, held to built-in operations that compute the same.
#include <atomic>
#include <cmath>
#include <functional>
#include <numeric>
#include <stdexcept>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "tests/support/expect.h"

namespace weft::testing {
namespace {

using Function = std::function<Array(Array)>;
using Doubles = std::span<const double>;

const bool kHasDevices = (set_cpu_device_count(2), true);

struct Shift {
  int by;
  double gain = 1;
};

/// Rotates the last axis and scales it. It is linear, and has every rule.
const Primitive<Shift> kShift(
    "shift",
    {
        .type =
            [](const Shift&, ir::Type x) {
              if (x.rank() == 0) throw Error("cannot shift a scalar");
              return x;
            },
        .host =
            [](const Shift& shift, HostBuffer x, std::span<double> y) {
              const Doubles in = x;
              const std::int64_t n = x.shape().back();
              for (std::int64_t i = 0; i < std::ssize(in); ++i)
                y[i - i % n + (i % n + shift.by + n) % n] = shift.gain * in[i];
            },
        .jvp = [](const Shift& shift, Array, Array, Array dx) { return kShift(shift)(dx); },
        .transpose = [](const Shift& shift, Array,
                        Array dy) { return kShift({-shift.by, shift.gain})(dy); },
        .batch = [](const Shift& shift, Array x) { return kShift(shift)(x); },
    });

Array shift(Array x) { return kShift({.by = 1, .gain = 0.5})(x); }
Array builtin_shift(Array x) { return 0.5 * roll(x, 1, {.axis = -1}); }

Array matrix() { return array({{1.0, 2.0, 3.0}, {-4.0, 5.0, 0.5}}); }

/// `use(mine)` and `use(builtin)` agree, eagerly and compiled.
void expect_same(const std::function<Array(const Function&, Array)>& use, const Function& mine,
                 const Function& builtin, Location location = Location::current()) {
  EXPECT_TRUE(
      gives([&](Array x) { return use(mine, x); }, {matrix()}, use(builtin, matrix()), kClose64))
      << "at line " << location.line();
}

void expect_same_everywhere(const Function& mine, const Function& builtin) {
  const auto loop = [](const Function& f, Array x) {
    return fori_loop(0, 3, [&](Array, Array y) { return f(sin(y)); }, x);
  };
  const auto gradient = [](const Function& f) -> Function {
    return grad([f](Array x) { return sum(sin(f(x)) * x); });
  };
  expect_same([](const Function& f, Array x) { return f(x); }, mine, builtin);
  expect_same([](const Function& f, Array x) { return jvp(f, x, cos(x)).second; }, mine, builtin);
  expect_same([&](const Function& f, Array x) { return gradient(gradient(f))(x); }, mine, builtin);
  expect_same([&](const Function& f,
                  Array x) { return gradient(vmap(f, {.in_axes = 1, .out_axes = 1}))(x); },
              mine, builtin);
  expect_same(
      [&](const Function& f, Array x) { return gradient([&](Array y) { return loop(f, y); })(x); },
      mine, builtin);
  expect_same([&](const Function& f,
                  Array x) { return gradient(pmap([&](Array y) { return loop(f, y); }))(x); },
              mine, builtin);
}

TEST(Primitive, OnHostBuffersWorksEverywhere) {
  NEEDS_DEVICES(2);
  EXPECT_GIVES(shift(matrix()), array({{1.5, 0.5, 1.0}, {0.25, -2.0, 2.5}}));
  expect_same_everywhere(shift, builtin_shift);
}

const Primitive<> kSmooth("smooth", {.expand = [](Array x) { return x + builtin_shift(x); }});

TEST(Primitive, InOtherOperationsNeedsNoOtherRule) {
  NEEDS_DEVICES(2);
  expect_same_everywhere([](Array x) { return kSmooth(x); },
                         [](Array x) { return x + builtin_shift(x); });
}

TEST(Primitive, InOtherOperationsIsFusedWithItsNeighbours) {
  const auto mine = jit([](Array x) { return exp(kSmooth(sin(x))); }).lower(matrix());
  EXPECT_EQ(mine.ir().find("smooth"), std::string::npos);
  EXPECT_EQ(mine.mlir().find("call @weft_host_call"), std::string::npos);
}

/// Doubles its operand, and claims the slope x * x, so a test fails if the rule is lost.
const Primitive<> kTwice("twice", {.type = [](ir::Type x) { return x; },
                                   .expand = [](Array x) { return 2 * x; },
                                   .jvp = [](Array x, Array, Array dx) { return x * x * dx; }});

TEST(Primitive, KeepsItsJvpRuleWhenItsExpansionIsBatched) {
  NEEDS_DEVICES(2);
  const Function twice = [](Array x) { return kTwice(x); };
  const Array x = matrix();
  for (const Function& f :
       {twice, Function(vmap(vmap(twice))), Function(jit(vmap(twice))), Function(pmap(twice))}) {
    EXPECT_TRUE(equals(f(x), 2 * x));
    EXPECT_TRUE(equals(grad([&](Array y) { return sum(f(y)); })(x), x * x));
  }
}

std::atomic<int> inner_calls = 0;

/// Bilinear, with no batch rule.
const Primitive<> kInner("inner",
                         {
                             .type = [](ir::Type, ir::Type) { return ir::Type{f64, {}}; },
                             .host =
                                 [](Doubles a, Doubles b, std::span<double> y) {
                                   ++inner_calls;
                                   y[0] = std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
                                 },
                             .jvp = [](Array a, Array b, Array, Array da,
                                       Array db) { return kInner(da, b) + kInner(a, db); },
                             .transpose = [](Array a, Array b,
                                             Array dy) { return std::pair(dy * b, dy * a); },
                         });

TEST(Primitive, TransposesInWhicheverOperandIsLinear) {
  const Array a = matrix()[0], b = matrix()[1];
  const auto [da, db] = grad<0, 1>([](Array x, Array y) { return 3 * kInner(x, y); })(a, b);
  EXPECT_TRUE(equals(da, 3 * b));
  EXPECT_TRUE(equals(db, 3 * a));
  EXPECT_ERROR(linear_transpose([](Array x) { return kInner(x, x); }, a)(1.0), "not linear");
}

TEST(Primitive, WithoutABatchRuleIsALoopOverTheRows) {
  const Array b = array({1.0, 0.0, 2.0});
  const auto f = vmap([&](Array row) { return kInner(row, b); });
  inner_calls = 0;
  EXPECT_TRUE(equals(f(matrix()), array({7.0, -3.0})));
  EXPECT_EQ(inner_calls, 2);
  EXPECT_TRUE(equals(grad([&](Array x) { return sum(f(x)); })(matrix()), stack({b, b})));
  EXPECT_EQ(f(zeros({0, 3}, f64)).shape(), Shape({0}));
}

/// Any number of operands, two results of different dtypes, and a rule that sees what is mapped.
std::vector<bool> last_mapped;
const Primitive<> kTotal("total", {
                                      .expand =
                                          [](std::span<const Array> x) {
                                            const Array total =
                                                std::accumulate(x.begin() + 1, x.end(), x[0]);
                                            return std::tuple(total, total > 0);
                                          },
                                      .batch =
                                          [](std::span<const BatchOperand> x) {
                                            last_mapped.clear();
                                            for (const BatchOperand& operand : x)
                                              last_mapped.push_back(operand.is_mapped);
                                            return kTotal(std::vector<Array>(x.begin(), x.end()));
                                          },
                                  });

TEST(Primitive, TakesAndGivesLists) {
  const Array one = array(1.0);
  const std::vector<Array> y =
      vmap([&](Array x) { return kTotal({x, one, x, one}); })(array({-3.0, 3.0}));
  EXPECT_TRUE(equals(y[0], array({-4.0, 8.0})));
  EXPECT_TRUE(equals(y[1], array({false, true})));
  EXPECT_EQ(last_mapped, std::vector({true, false, true, false}));
}

TEST(Primitive, MayExpandToCollectivesAndHoldArrays) {
  NEEDS_DEVICES(2);
  static const Primitive<> kWeigh(
      "weigh", {.expand = [](Array x) { return psum(x, "i") * array({1.0, 10.0, 100.0}); }});
  const auto f = [](Array x) { return kWeigh(x); };
  const Array expected = array({{-3.0, 70.0, 350.0}, {-3.0, 70.0, 350.0}});
  EXPECT_TRUE(equals(vmap(f, {.axis_name = "i"})(matrix()), expected));
  EXPECT_TRUE(equals(pmap(f, {.axis_name = "i"})(matrix()), expected));
}

TEST(Primitive, ParametersTellCompiledProgramsApart) {
  for (const double gain : {2.0, 3.0}) {
    EXPECT_GIVES(kShift({0, gain})(matrix()), gain * matrix());
  }
}

TEST(Primitive, PrintsWithItsParameters) {
  const std::string text = format_as(make_ir([](Array x) { return kSmooth(shift(x)); })(matrix()));
  EXPECT_NE(text.find("b:f64[2,3] = shift[by=1 gain=0.5:f64] a"), std::string::npos) << text;
  EXPECT_NE(text.find("= smooth b"), std::string::npos) << text;
}

struct Negative : std::domain_error {
  using domain_error::domain_error;
};

const Primitive<> kRoot("root", {.type = [](ir::Type x) { return x; },
                                 .host =
                                     [](Doubles x, std::span<double> y) {
                                       for (std::size_t i = 0; i < x.size(); ++i)
                                         y[i] = x[i] >= 0 ? std::sqrt(x[i])
                                                          : throw Negative("below zero");
                                     }});

Array root(Array x) { return kRoot(x); }

TEST(Primitive, PassesExceptionsToTheCaller) {
  NEEDS_DEVICES(2);
  const auto loop = [](Array x) {
    return fori_loop(0, 3, [](Array, Array y) { return root(y) - 2; }, x);
  };
  const auto together = [&](Array x) { return psum(loop(x), "i"); };
  const Array bad = array({1444.0, 9.0}), good = array({1444.0, 1444.0});
  for (const Function& f : {Function(loop), Function(jit(loop)), Function(vmap(loop))}) {
    EXPECT_THROW(f(bad).to_vector<double>(), Negative);
    EXPECT_TRUE(equals(f(good), zeros({2}, f64)));
  }
  EXPECT_THROW(root(array(-1.0)), Negative);
  const auto on_devices = pmap(together, {.axis_name = "i"});
  EXPECT_THROW(on_devices(bad).to_vector<double>(), Negative);
  EXPECT_TRUE(equals(on_devices(good), zeros({2}, f64)));
}

TEST(Primitive, OnTheHostRunsOnlyWhereTheProgramSaysSo) {
  const auto guarded = [](Array x) { return cond(x >= 0, root, negative, x); };
  EXPECT_TRUE(gives(vmap(guarded), {array({4.0, -9.0})}, array({2.0, 9.0})));
  EXPECT_TRUE(gives(vmap(guarded), {array({-4.0, -9.0})}, array({4.0, 9.0})));
  const auto never = [](Array x) {
    return while_loop([](Array y) { return y > 0; }, [&](Array y) { return y - root(x); }, x);
  };
  EXPECT_TRUE(gives(never, {array(-4.0)}, array(-4.0)));
}

TEST(Primitive, ReachesAnInterpreterWholeOrAsItsExpansion) {
  struct Names : Interpreter<Array> {
    Array lift(const Array& constant) override { return constant; }
    std::vector<Array> apply(const ir::Op& op, std::span<const Array> x) override {
      seen += std::string(op.name()) + " ";
      return op.is(kShift) || op.is(ir::kMul) ? op(x) : fallback(op, x);
    }
    std::string seen;
  } names;
  EXPECT_TRUE(equals(names.run([](Array x) { return kTwice(shift(x)); }, matrix()),
                     roll(matrix(), 1, {.axis = -1})));
  EXPECT_EQ(names.seen, "shift twice mul ");
  EXPECT_TRUE(throws([&] { names.run(root, matrix()); }, "no rule for the primitive `root`"));
}

TEST(Primitive, ReportsBadOperands) {
  EXPECT_ERROR(kShift({1})(array(1.0)), "shift: cannot shift a scalar");
  EXPECT_ERROR(kInner(matrix()), "inner: the type rule takes 2 arrays, but is given 1");
  EXPECT_ERROR(kRoot(ones({2})), "root: the host rule takes f32[2] as elements of f64");
}

TEST(Primitive, ReportsMissingRules) {
  static const Primitive<> kCopy("copy",
                                 {.type = [](ir::Type x) { return x; },
                                  .host = [](Doubles x, std::span<double> y) { y[0] = x[0]; },
                                  .jvp = [](Array, Array, Array dx) { return kCopy(dx); }});
  EXPECT_ERROR(grad([](Array x) { return kRoot(x); })(4.0), "`root` has no derivative");
  EXPECT_TRUE(
      throws([] { grad([](Array x) { return kCopy(x); })(4.0); }, "needs its .transpose rule"));
}

TEST(Primitive, ReportsRulesThatGiveOtherTypes) {
  static const Primitive<> kWrong("wrong",
                                  {.type = [](ir::Type x) { return ir::Type{f64, x.shape}; },
                                   .expand = [](Array x) { return x; },
                                   .jvp = [](Array, Array, Array dx) { return sum(dx); },
                                   .transpose = [](Array, Array dy) { return std::pair(dy, dy); },
                                   .batch = [](Array x) { return x.T(); }});
  static const Primitive<> kWriter("writer", {.type = [](ir::Type x) { return x; },
                                              .host = [](std::span<double>, std::span<double>) {}});
  const auto f = [](Array x) { return kWrong(x); };
  const Array x = matrix();
  EXPECT_ERROR(kWrong(ones({2})), "the results of the expand rule have the types");
  EXPECT_TRUE(throws([&] { jvp(f, x, x); },
                     "the tangent from the jvp rule is f64[], but must be f64[2,3]"));
  EXPECT_TRUE(throws([&] { linear_transpose(f, x)(x); },
                     "transpose rule has 2 arrays, but there should be 1"));
  EXPECT_TRUE(throws([&] { vmap(f)(x); },
                     "the result from the batch rule is f64[3,2], but must be f64[2,3]"));
  EXPECT_ERROR(kWriter(x), "must not write to its operand");
}

TEST(Primitive, ReportsBadDefinitions) {
  const PrimitiveRules<void> rules{.expand = [](Array x) { return x; }};
  const PrimitiveRules<void> untyped{.host = [](Doubles) {}};
  EXPECT_ERROR(Primitive<>("sin", rules), "there is a primitive named `sin` already");
  EXPECT_ERROR(Primitive<>("shift", rules), "there is a primitive named `shift` already");
  EXPECT_ERROR(Primitive<>("my op", rules), "cannot be a name");
  EXPECT_ERROR(Primitive<>("empty", {}), "give it .expand or .host");
  EXPECT_ERROR(Primitive<>("untyped", untyped), "needs .type too");
}

TEST(Primitive, OutlivesItsObject) {
  const ir::Program program = [] {
    const Primitive<> local("local", {.expand = [](Array x) { return x + 1; }});
    return make_ir([&](Array x) { return local(x); })(1.0);
  }();
  EXPECT_EQ(eval(program, {array(2.0)})[0].item<double>(), 3);
}

}  // namespace
}  // namespace weft::testing
