#include <cmath>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "tests/support/expect.h"

namespace weft::testing {
namespace {

using Function = std::function<Array(Array)>;

/// The primitives of a program in order, without constants.
std::string names_in(const ir::Program& program) {
  std::string names;
  ir::walk(program, [&](const ir::Equation& equation, const ir::Program& /*owner*/) {
    if (!equation.op.is(ir::kConstant))
      names += (names.empty() ? "" : " ") + std::string(equation.op.name());
  });
  return names;
}

void use_log1p(ir::Cursor& at) {
  Array x;
  if (at.matches({ir::kLog, {ir::kAdd, 1, &x}})) at.replace(log1p(x));
}

std::string after(void (*rule)(ir::Cursor&), const Function& f) {
  return names_in(ir::rewrite(make_ir(f)(array({1.f, 2.f})), rule));
}

TEST(Walk, VisitsNestedProgramsWithTheirOwnVariables) {
  const auto f = [](Array x) { return exp(sequential_map(jit(sin), x)); };
  std::string seen;
  ir::walk(make_ir(f)(ones({3})), [&](const ir::Equation& equation, const ir::Program& owner) {
    seen +=
        std::string(equation.op.name()) + ":" + format_as(owner.type(equation.outputs[0])) + " ";
  });
  EXPECT_EQ(seen, "scan:f32[3] call:f32[] sin:f32[] exp:f32[3] ");
}

TEST(Rewrite, ReplacesMatchesAndDropsWhatOnlyTheyUsed) {
  const Array tiny = array(1e-20);
  const ir::Program before = make_ir([](Array x) { return log(1 + x); })(tiny);
  const ir::Program stable = ir::rewrite(before, use_log1p);
  EXPECT_EQ(names_in(stable), "log1p");
  EXPECT_EQ(eval(before, {tiny})[0].item<double>(), 0);
  EXPECT_EQ(eval(stable, {tiny})[0].item<double>(), 1e-20);
  EXPECT_EQ(stable.equations().back().location.line(), before.equations().back().location.line());
  EXPECT_EQ(grad([&](Array x) { return eval(stable, {x})[0]; })(3.0).item<double>(), 0.25);
}

TEST(Rewrite, MatchesOnlyWhatThePatternSays) {
  EXPECT_EQ(after(use_log1p, [](Array x) { return log(x + 1); }), "log1p");
  EXPECT_EQ(after(use_log1p, [](Array x) { return log(x + 2); }), "add log");
  EXPECT_EQ(after(use_log1p, [](Array x) { return log(1 - x); }), "sub log");
  EXPECT_EQ(after(use_log1p, [](Array x) { return log(x); }), "log");
  EXPECT_EQ(after(use_log1p,
                  [](Array x) {
                    x += 1;
                    return log(x) * x;
                  }),
            "add log1p mul");
}

TEST(Rewrite, MatchesAVariableTwiceInAnyOrder) {
  const auto factor = [](ir::Cursor& at) {
    Array a, b, c;
    if (at.matches({ir::kAdd, {ir::kMul, &a, &b}, {ir::kMul, &a, &c}})) at.replace(a * (b + c));
  };
  EXPECT_EQ(after(factor, [](Array x) { return x * 2 + x * 3; }), "add mul");
  EXPECT_EQ(after(factor, [](Array x) { return x * 2 + 3 * x; }), "add mul");
  EXPECT_EQ(after(factor, [](Array x) { return 2 * x + 3 * x; }), "add mul");
  EXPECT_EQ(after(factor, [](Array x) { return 2 * x + 3 * sin(x); }).size(),
            std::string("mul sin mul add").size());
}

TEST(Rewrite, ComparesConstantsInTheirOwnDtype) {
  const auto drop_tenth = [](ir::Cursor& at) {
    Array x;
    if (at.matches({ir::kMul, &x, 0.1})) at.replace(x);
  };
  EXPECT_EQ(after(drop_tenth, [](Array x) { return x * 0.1; }), "");
  EXPECT_EQ(after(drop_tenth, [](Array x) { return x.astype(i32) * 0; }), "convert mul");
}

TEST(Rewrite, ShowsProducersAndTheirParameters) {
  const auto merge_reshapes = [](ir::Cursor& at) {
    if (!at.op().is(ir::kReshape)) return;
    const auto inner = at.producer(0);
    if (inner && inner->op().is(ir::kReshape)) at.replace(at.op()(inner->operands()));
  };
  EXPECT_EQ(after(merge_reshapes, [](Array x) { return x.reshape({2, 1}).reshape({1, 2}); }),
            "reshape");
}

TEST(Rewrite, ReachesIntoLoopsBranchesAndPmapsAndKeepsEffects) {
  NEEDS_DEVICES(2);
  const auto body = [](Array x) {
    debug_print("{}", x);
    const auto step = [](Array, Array y) {
      return cond(y > 0, [](Array z) { return log(1 + z); }, negative, y);
    };
    return psum(fori_loop(0, 2, step, x), "i");
  };
  const Array x = array({1e-20, 3e-20});
  const ir::Program stable = ir::rewrite(make_ir(pmap(body, {.axis_name = "i"}))(x), use_log1p);
  EXPECT_EQ(names_in(stable), "pmap callback scan less convert cond neg log1p add psum");
  EXPECT_TRUE(is_close(eval(stable, {x})[0], array({4e-20, 4e-20}), {.rtol = 1e-15, .atol = 0}));
}

TEST(Rewrite, TakesNumbersCapturedArraysAndSeveralResults) {
  const Array table = array({10.f, 20.f});
  const auto f = [](Array x) { return jit([](Array y) { return std::pair(sin(y), cos(y)); })(x); };
  const ir::Program program = ir::rewrite(make_ir(f)(table), [&](ir::Cursor& at) {
    if (at.op().is(ir::kCall)) at.replace({at.operands()[0] * table, 7});
  });
  const std::vector<Array> y = eval(program, {array({1.f, 2.f})});
  EXPECT_TRUE(equals(y[0], array({10.f, 40.f})));
  EXPECT_TRUE(equals(y[1], array({7.f, 7.f})));
}

TEST(Rewrite, RefusesAReplacementOfAnotherType) {
  const ir::Program program = make_ir([](Array x) { return sin(x); })(ones({2}));
  const auto fails = [&](const std::function<void(ir::Cursor&)>& rule, const char* text) {
    return throws([&] { ir::rewrite(program, rule); }, text, program.equations()[0].location);
  };
  EXPECT_TRUE(fails([](ir::Cursor& at) { at.replace(sum(at.operands()[0])); },
                    "the replacement is f32[], but must be f32[2]"));
  EXPECT_TRUE(fails([](ir::Cursor& at) { at.replace({}); }, "has 0 arrays, but there should be 1"));
  EXPECT_TRUE(fails([](ir::Cursor& at) { at.replace(Array()); }, "has no value"));
  EXPECT_TRUE(fails([](ir::Cursor& at) { at.producer(1); }, "there is no operand 1"));
}

TEST(Rewrite, RefusesArraysOfOtherPrograms) {
  const ir::Program program = make_ir([](Array x) { return sin(jit(cos)(x)); })(1.f);
  Array inner;
  const auto leak = [&](ir::Cursor& at) {
    if (at.op().is(ir::kCos)) inner = at.operands()[0];
    if (at.op().is(ir::kSin)) at.replace(inner);
  };
  EXPECT_TRUE(throws([&] { ir::rewrite(program, leak); }, "leaked"));
  const auto capture = [&](Array y) {
    ir::rewrite(program, [&](ir::Cursor& at) { at.replace(y); });
    return y;
  };
  EXPECT_TRUE(throws([&] { jit(capture)(1.f); },
                     "the rewrite rule captures an array that is being traced"));
}

}  // namespace
}  // namespace weft::testing
