// jit and make_ir: results, the cache of traces, nesting, threads and errors.

#include <atomic>
#include <limits>
#include <map>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "tests/support/expect.h"
#include "weft/core/execute/executable.h"

namespace weft::testing {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

bool contains(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

Array cubic(const Array& x) { return x * x * x; }

struct Model {
  Array weight;
  std::vector<Array> biases;
  int power = 1;
};

TEST(Jit, TakesAndReturnsTrees) {
  const auto f = jit([](const Model& model, const std::map<std::string, Array>& inputs) {
    return std::pair{Model{model.weight * inputs.at("x"), {model.biases[1]}, model.power + 1}, 2.5};
  });
  const auto [model, number] =
      f(Model{array({2.f}), {array(1), array(7)}, 3}, std::map<std::string, Array>{{"x", 4}});
  EXPECT_TRUE(equals(model.weight, array({8.f})));
  ASSERT_EQ(model.biases.size(), 1);
  EXPECT_TRUE(equals(model.biases[0], array(7)));
  EXPECT_EQ(model.power, 4);
  EXPECT_TRUE(number.is_weak());
  EXPECT_EQ(number.item<double>(), 2.5);
}

TEST(Jit, TakesOverloadedNamesAndNoArguments) {
  EXPECT_TRUE(is_close(jit(sin)(array({0.5f})), array({std::sin(0.5f)})));
  EXPECT_TRUE(equals(jit([] { return arange(3); })(), array({0, 1, 2})));
}

TEST(Jit, TracesOnceForEachKindOfArguments) {
  const auto f = jit([](const Model& model) { return pow(model.weight, model.power); });
  const auto copy = f;  // NOLINT(performance-unnecessary-copy-initialization): what is tested
  EXPECT_TRUE(equals(f(Model{array({2.f}), {}, 2}), array({4.f})));
  EXPECT_TRUE(equals(copy(Model{array({3.f}), {}, 2}), array({9.f})));
  EXPECT_EQ(f.trace_count(), 1);
  EXPECT_TRUE(equals(f(Model{array({2.f}), {}, 3}), array({8.f})));
  f(Model{array({2.f, 3.f}), {}, 2});
  f(Model{array({2.0}), {}, 2});
  f(Model{array({2.f}), {array(1)}, 2});
  EXPECT_EQ(copy.trace_count(), 5);
  f(Model{array({5.f}), {}, 2});
  EXPECT_EQ(f.trace_count(), 5);
}

TEST(Jit, ANumberIsTracedUnlessItsParameterIsANumber) {
  const auto f = jit([](const Array& x, int count) { return full({count}, x); });
  EXPECT_EQ(f(1.5, 2).to_vector<double>(), (std::vector{1.5, 1.5}));
  EXPECT_EQ(f(2.5, 2).to_vector<double>(), (std::vector{2.5, 2.5}));
  EXPECT_EQ(f.trace_count(), 1);
  EXPECT_EQ(f(2.5, 3).size(), 3);
  EXPECT_EQ(f.trace_count(), 2);
}

TEST(Jit, JitCacheKey) {
  const auto f = jit([](const Array& x) { return x + array(1, f16); });
  EXPECT_TRUE(equals(f(1.f), array(2, f16)));
  EXPECT_TRUE(equals(f(array(1.f)), array(2.f)));
  EXPECT_TRUE(equals(f(array({1.f})), array({2.f})));
  EXPECT_TRUE(equals(f(array(1, i8)), array(2, f16)));

  const auto as_array = jit([](Number auto number) { return number; });
  EXPECT_EQ(as_array(1).dtype(), i32);
  EXPECT_EQ(as_array(1.f).dtype(), f32);
  EXPECT_EQ(as_array(true).dtype(), bool_);

  const auto inverse = jit([](float number) { return 1 / array(number); });
  EXPECT_TRUE(equals(inverse(0.f), array(kInfinity)));
  EXPECT_TRUE(equals(inverse(-0.f), array(-kInfinity)));
}

TEST(Jit, TheCacheDropsWhatHasGoneUnusedLongest) {
  const auto f = jit([](const Array& x, int /*key*/) { return x; });
  const auto trace = [&](int key) { make_ir([&](const Array& x) { return f(x, key); })(1.f); };
  for (int key = 1; key <= 1000; ++key) {
    trace(0);
    trace(key);
  }
  EXPECT_EQ(f.trace_count(), 1001);
  trace(1);
  EXPECT_EQ(f.trace_count(), 1002);
}

TEST(Jit, ATraceThatCapturedATracerIsNotKept) {
  Array factor;
  const auto scale = jit([&](const Array& x) { return x * factor; });
  const auto f = [&](const Array& w) {
    factor = w;
    return scale(w);
  };
  EXPECT_TRUE(equals(grad(f)(array(3.f)), array(6.f)));
  EXPECT_TRUE(equals(grad(f)(array(4.f)), array(8.f)));
  EXPECT_TRUE(equals(jit(f)(array(5.f)), array(25.f)));
  EXPECT_EQ(scale.trace_count(), 3);
}

TEST(Jit, TheEnclosingAxesArePartOfTheKey) {
  const auto f = jit([](const Array& x) { return x * axis_size("i"); });
  EXPECT_TRUE(equals(vmap(f, {.axis_name = "i"})(ones({2})), array({2.f, 2.f})));
  EXPECT_TRUE(equals(vmap(f, {.axis_name = "i"})(ones({3})), array({3.f, 3.f, 3.f})));
}

TEST(Jit, EqualProgramsAreCompiledOnce) {
  const auto step = [](const Array& weights, double x) {
    const auto loss = jit([&](const Array& y) { return sum(sin(y * weights)); });
    return grad(loss)(x);
  };
  step(array({1.0, 2.0}), 0.5);
  const std::int64_t compiled = detail::compile_count();
  EXPECT_NEAR(step(array({3.0, 4.0}), 2).item<double>(), 3 * std::cos(6) + 4 * std::cos(8), 1e-12);
  EXPECT_EQ(detail::compile_count(), compiled);
}

TEST(Jit, AMovedArgumentGivesUpItsBufferAndACopiedOneDoesNot) {
  const auto increment = jit([](const Array& x) { return x + 1; });
  const Array kept = increment(zeros({1000}));
  Array x = increment(kept);
  EXPECT_TRUE(equals(kept, ones({1000})));
  const void* const address = detail::host_data(x).get();
  x = increment(std::move(x));
  EXPECT_EQ(detail::host_data(x).get(), address);
  EXPECT_TRUE(equals(x, full({1000}, 3.f)));
}

TEST(Jit, NestsWithOtherTransformationsInAnyOrder) {
  const Array x = array({1.f, 2.f, 3.f}), slopes = array({3.f, 12.f, 27.f});
  const auto total = [](auto f) { return [f](const Array& v) { return sum(f(v)); }; };
  EXPECT_TRUE(equals(jit(vmap(grad(cubic)))(x), slopes));
  EXPECT_TRUE(equals(vmap(jit(grad(cubic)))(x), slopes));
  EXPECT_TRUE(equals(vmap(grad(jit(cubic)))(x), slopes));
  EXPECT_TRUE(equals(grad(total(vmap(jit(cubic))))(x), slopes));
  EXPECT_TRUE(equals(grad(jit(total(jit(jit(cubic)))))(x), slopes));
  EXPECT_TRUE(equals(jvp(jit(cubic), x, ones({3})).second, slopes));
  EXPECT_TRUE(equals(grad(jit(grad(jit(grad(jit(cubic))))))(array(2.f)), array(6.f)));
}

TEST(Jit, DifferentiatesResultsOfEveryKind) {
  const auto parts = jit([](const Array& x, const Array& n) {
    return std::tuple{x, n + 1, exp(x), sqrt(x - x), ones({2}, f64), x};
  });
  const auto f = [&](const Array& x) {
    const auto [same, count, exponential, unused, constant, again] = parts(x, 2);
    return same * count * again + exponential * sum(constant);
  };
  EXPECT_NEAR(grad(f)(1.0).item<double>(), 6 + 2 * std::exp(1), 1e-12);
  check_grads(f, array(0.3), {.order = 2});
}

TEST(Jit, ResidualsThatAreArgumentsOrResultsAreNotCopied) {
  const auto f = jit([](const Array& x, const Array& y) { return exp(x * y); });
  const ir::Program program =
      make_ir([&](const Array& x) { return vjp(f, x, x).first; })(ones({3}));
  ASSERT_EQ(program.equations().size(), 1);
  EXPECT_EQ(program.equations()[0].outputs.size(), 1);
}

TEST(Jit, ThreadsShareOneTrace) {
  const auto f = jit([](const Array& x) { return 2 * x; });
  std::atomic<int> wrong = 0;
  std::vector<std::thread> threads;
  threads.reserve(6);
  for (int thread = 0; thread < 6; ++thread) {
    threads.emplace_back([&, thread] {
      for (int i = 0; i < 200; ++i) {
        const Array x = array(std::vector(1 + i % 2, thread + i));
        wrong += f(x).to_vector<int>().back() != 2 * (thread + i) ? 1 : 0;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(wrong, 0);
  EXPECT_EQ(f.trace_count(), 2);
}

TEST(Jit, JitTracerMisuse) {
  const Array x = array({1.f, -1.f});
  EXPECT_ERROR(jit([](const Array& v) { return v[0] > 0 ? 1 : 0; })(x), "cond");
  EXPECT_ERROR(jit([](const Array& v) { return v[v > 0]; })(x), "trace");

  Array leaked;
  jit([&](const Array& v) { leaked = v; })(x);
  EXPECT_ERROR(leaked + 1, "leaked");
  EXPECT_ERROR(jit(negative)(leaked), "leaked");
  EXPECT_ERROR(jit([&](const Array& v) { return v + leaked; })(x), "leaked");
}

TEST(Jit, ATracerOnAnotherThreadThrows) {
  jit([](const Array& v) { std::thread([&] { EXPECT_ERROR(v + 1, "another thread"); }).join(); })(
      1);
}

TEST(Jit, WorksAfterAnError) {
  const auto f = jit(matmul);
  EXPECT_TRUE(throws([&] { f(ones({2, 3}), ones({4, 2})); }, "3 != 4"));
  EXPECT_TRUE(throws([&] { f(ones({2, 3}), ones({4, 2})); }, "3 != 4"));
  EXPECT_TRUE(equals(f(ones({1, 3}), ones({3, 1})), array({{3.f}})));
  EXPECT_ERROR(jit(negative)(Array()), "");
}

TEST(Jit, LowersWithoutRunning) {
  const auto f = jit([](const Array& x) { return tanh(x) + 1; });
  const Lowered lowered = f.lower(ones({64}));
  EXPECT_TRUE(contains(lowered.ir(), "tanh"));
  EXPECT_TRUE(contains(lowered.mlir(), "func"));
  EXPECT_TRUE(contains(lowered.assembly(), "ret"));
  EXPECT_TRUE(contains(lowered.report(), "planned bytes: "));
  f(ones({64}));
  EXPECT_EQ(f.trace_count(), 1);
  EXPECT_ERROR(jit(sin, {.target = "sm_90"})(1.f), "lower");
}

TEST(MakeIr, GivesAProgramThatRunsOnTheSameArguments) {
  const Array weights = array({{1.f, 2.f}, {3.f, 4.f}});
  const ir::Program program =
      make_ir([&](const Array& x) { return matmul(weights, x) + 1; })(ones({2}));
  ir::verify(program);
  EXPECT_TRUE(contains(format_as(program), "f32[2,2]{1,2,3,4}")) << program;
  const auto run = [&](const Array& x) { return eval(program, {x})[0]; };
  EXPECT_TRUE(gives(run, {array({1.f, 0.f})}, array({2.f, 4.f})));
  EXPECT_TRUE(
      gives(grad([&](const Array& x) { return sum(run(x)); }), {ones({2})}, array({4.f, 6.f})));
}

}  // namespace
}  // namespace weft::testing
