// What a traced function captures: a cached trace never runs on an array that has been replaced.

#include <memory>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "tests/support/expect.h"

namespace weft::testing {
namespace {

TEST(Captures, AnAssignmentIsSeenForOldAndNewShapes) {
  Array w = array({1.f});
  const auto f = jit([&](const Array& x) { return w * x; });
  EXPECT_TRUE(equals(f(ones({1})), array({1.f})));
  w = array({5.f});
  EXPECT_TRUE(equals(f(ones({1})), array({5.f})));
  EXPECT_TRUE(equals(f(ones({2})), array({5.f, 5.f})));
  w += 1;
  EXPECT_TRUE(equals(f(ones({2})), array({6.f, 6.f})));
  EXPECT_TRUE(equals(f(ones({1})), array({6.f})));
  EXPECT_EQ(f.trace_count(), 5);
}

TEST(Captures, AreWatchedHoweverTheFunctionReadsThem) {
  struct Model {
    std::vector<Array> layers = {array(1.f)};
    Array number = 1.f, setting = array(1), shape = zeros({1}), result = array(1.f);
  };
  const auto model = std::make_shared<Model>();
  const auto f = jit([model](const Array& x) {
    const auto step = [&](const Array&, const Array& y) { return y * model->layers[0]; };
    const Array scale = model->number * model->setting.item<int>() * model->shape.size();
    return std::pair(fori_loop(0, 1, step, x) * scale, model->result);
  });
  const auto product = [&] { return f(array(1.f)).first.item<float>(); };
  EXPECT_EQ(product(), 1);
  model->layers[0] = array(2.f);
  EXPECT_EQ(product(), 2);
  model->number = 3.f;
  EXPECT_EQ(product(), 6);
  model->setting = array(5);
  EXPECT_EQ(product(), 30);
  model->shape = zeros({7});
  EXPECT_EQ(product(), 210);
  model->result = array(9.f);
  EXPECT_TRUE(equals(f(array(1.f)).second, array(9.f)));
}

TEST(Captures, OneThatTheTraceItselfMakesIsWatched) {
  std::optional<Array> w;
  const auto f = jit([&] {
    if (!w) w = array({1.f});
    return *w + 0;
  });
  f();
  w = array({2.f});
  EXPECT_TRUE(equals(f(), array({2.f})));
}

TEST(Captures, ASwapIsAnAssignment) {
  Array current = array(1.f), next = array(2.f);
  const auto f = jit([&] { return current + 0; });
  f();
  std::swap(current, next);
  EXPECT_TRUE(equals(f(), array(2.f)));
}

TEST(Captures, OfACachedInnerFunctionReachTheOuterOne) {
  Array w = array(2.f);
  const auto inner = jit([&](const Array& x) { return w * x; });
  inner(array(1.f));
  const auto outer = jit(grad(inner));
  EXPECT_TRUE(equals(outer(array(1.f)), array(2.f)));
  w = array(3.f);
  EXPECT_TRUE(equals(inner(array(1.f)), array(3.f)));
  EXPECT_TRUE(equals(outer(array(1.f)), array(3.f)));
}

TEST(Captures, OfAPmapAreWatched) {
  Array w = array(2.f);
  const auto f = pmap([&](const Array& x) { return w * x; });
  f(ones({1}));
  w = array(3.f);
  EXPECT_TRUE(equals(f(ones({1})), array({3.f})));
}

TEST(Captures, AnAssignmentOnAnotherThreadIsSeen) {
  Array w = array(2.f);
  const auto f = jit([&] { return w + 0; });
  f();
  std::thread([&] { w = array(3.f); }).join();
  EXPECT_TRUE(equals(f(), array(3.f)));
}

TEST(Captures, ADestroyedOneMakesEveryCallThrow) {
  std::vector<Array> weights = {array(2.f)};
  const auto f = jit([&](const Array& x) { return weights[0] * x; });
  f(ones({1}));
  weights = std::vector{array(3.f)};
  EXPECT_TRUE(throws([&] { f(ones({1})); }, "has been destroyed"));
  EXPECT_TRUE(throws([&] { f(ones({2})); }, "has been destroyed"));
}

TEST(Captures, ArgumentsCopiesAndTemporariesAreNone) {
  std::optional<Array> w = array(2.f), x = array(1.f);
  std::vector<Array> log;
  const auto f = jit([&log, w = *w](const Array& y) {
    log.push_back(w);
    return jit([copy = log[0]](const Array& z) { return copy * z; })(y);
  });
  f(*x);
  w.reset();
  x.reset();
  log.clear();
  EXPECT_TRUE(equals(f(array(4.f)), array(8.f)));
  EXPECT_EQ(f.trace_count(), 1);
}

TEST(Captures, AssigningTheSameArrayKeepsTheTrace) {
  Array w = array(2.f);
  const Array same = w;
  const auto f = jit([&] { return w + 0; });
  f();
  w = same;
  f();
  EXPECT_EQ(f.trace_count(), 1);
}

TEST(Captures, ACppNumberStaysAsTraced) {
  float scale = 2;
  const auto f = jit([&](const Array& x) { return scale * x; });
  f(array(1.f));
  scale = 3;
  EXPECT_TRUE(equals(f(array(1.f)), array(2.f)));
}

/// w * w * 3, through a program that captures `w`.
Array through_a_program(const Array& w) {
  const Array x = 3 * w;
  return eval(make_ir([&](const Array& y) { return y * w; })(x), {x})[0];
}

TEST(MakeIr, AProgramThatCapturesATracerTakesOnlyItsArguments) {
  EXPECT_TRUE(gives(through_a_program, {array(2.f)}, array(12.f)));
  EXPECT_TRUE(gives(grad(through_a_program), {array(2.f)}, array(12.f)));
  EXPECT_TRUE(gives(grad(grad(through_a_program)), {array(2.f)}, array(6.f)));
  EXPECT_TRUE(gives(vmap(through_a_program), {array({1.f, 2.f})}, array({3.f, 12.f})));
}

TEST(MakeIr, SuchAProgramCanBeRewrittenAndJitted) {
  const auto f = [](const Array& w) {
    const ir::Program program = make_ir([&](const Array& x) { return x * w; })(w);
    const ir::Program same = ir::rewrite(program, [](ir::Cursor& /*equation*/) {});
    return jit([&](const Array& x) { return eval(same, {x})[0]; })(w);
  };
  EXPECT_TRUE(gives(grad(f), {array(3.f)}, array(6.f)));
}

TEST(MakeIr, SuchAProgramThrowsOnceTheTransformationHasEnded) {
  std::optional<ir::Program> program;
  jit([&](const Array& w) { program = make_ir([&](const Array& x) { return x * w; })(w); })(1.f);
  EXPECT_TRUE(throws([&] { eval(*program, {array(1.f)}); }, "leaked"));
}

}  // namespace
}  // namespace weft::testing
