// Bare numbers reach a GPU as the arguments of kernels.
#include <cstdint>
#include <utility>
#include <vector>

#include "tests/gpu/simulator.h"
#include "tests/support/expect.h"
#include "weft/core/execute/executable.h"

namespace weft::testing {
namespace {

using Pair = std::pair<Array, Array>;

/// The result of a kernel, which has no copy on the host.
Array on_gpu(const Array& x) {
  return jit([](Array y) { return y; })(x);
}

TEST(Numbers, EagerArithmeticUploadsAndCompilesNothing) {
  SKIP_UNLESS_SIMULATED();
  const Array x = on_gpu(arange(100).astype(f32));
  Array y = x * 7 + 8;
  const std::int64_t compiled = detail::compile_count();
  const WeftSimTotals cost = cost_of([&] { y = x * 2 + 1; });
  EXPECT_EQ(cost.copies, 0);
  EXPECT_LE(cost.kernels.launches, 2);
  EXPECT_EQ(cost.module_loads, 0);
  EXPECT_EQ(detail::compile_count(), compiled);
  EXPECT_TRUE(equals(y, arange(1, 200, 2).astype(f32)));
}

TEST(Numbers, OneKernelTakesThemInEveryDtypeOrLoadsThem) {
  const auto choose =
      jit([](Array flags, Array number) { return where(flags, number, zeros_like(number)); });
  const Array flags = on_gpu(array({true, false}));
  for (const DType dtype : {bool_, i8, u16, f16, bf16, f32, i64, f64}) {
    const Array expected = array({-3, 0}).astype(dtype), resident = on_gpu(expected[0]);
    EXPECT_TRUE(equals(choose(flags, expected[0]), expected)) << dtype;
    EXPECT_TRUE(equals(choose(flags, resident), expected)) << dtype;
    if (!is_simulated()) continue;
    const WeftSimTotals cost = cost_of([&] { choose(flags, expected[0]); });
    EXPECT_EQ(cost.copies, 0) << dtype;
    EXPECT_EQ(cost.kernels.launches, 1) << dtype;
  }
}

TEST(Numbers, ALoopTakesItsBoundAndGivesItBack) {
  const auto f = jit([](Array x, Array trips, Array step) {
    return std::pair(
        fori_loop(0, trips, [&](Array, Array y) { return roll(y, 1) + step; }, x), trips);
  });
  const Array x = on_gpu(zeros({500}));
  for (const int trips : {0, 3, 10}) {
    const auto [y, same] = f(x, trips, 0.5);
    EXPECT_TRUE(equals(y, full({500}, 0.5F * trips)));
    EXPECT_EQ(same.item<int>(), trips);
  }
  SKIP_UNLESS_SIMULATED();
  const WeftSimTotals cost = cost_of([&] { f(x, 4, 0.25); });
  EXPECT_EQ(cost.copies, 0);
  EXPECT_EQ(cost.kernels.launches, 1);
}

TEST(Numbers, AReplayedTrainingStepSeesEachNewRate) {
  const auto loss = [](Pair weights, Array x) {
    return sum(matmul(x, weights.first)) + sum(matmul(x, weights.second));
  };
  const auto step = jit([&](Pair weights, Array x, Array rate) {
    return tree_map([&](Array w, Array slope) { return w - rate * slope; }, weights,
                    grad(loss)(weights, x));
  });
  const Array x = on_gpu(eye(32));
  Pair weights(on_gpu(zeros({32, 32})), on_gpu(zeros({32, 64})));
  const auto train = [&](int first, int last) {
    for (int rate = first; rate <= last; ++rate)
      weights = step(weights, x, static_cast<float>(rate));
  };
  train(1, 10);
  EXPECT_TRUE(equals(weights.second, full({32, 64}, -55.F)));
  SKIP_UNLESS_SIMULATED();
  const WeftSimTotals cost = cost_of([&] { train(11, 20); });
  EXPECT_EQ(cost.graph_launches, 10);
  EXPECT_EQ(cost.graphs_made, 0);
  EXPECT_EQ(cost.copies, 0);
  EXPECT_TRUE(equals(weights.first, full({32, 32}, -210.F)));
}

TEST(Numbers, MoreThanOneLaunchStores) {
  const auto f = jit([](Array x, std::vector<Array> numbers) {
    for (const Array& number : numbers) x = matmul(x, eye(32)) * 2 + number;
    return x;
  });
  for (const int count : {16, 17}) {
    for (int call = 0; call < 4; ++call) {
      std::vector<Array> numbers;
      float expected = 0;
      for (int i = 0; i < count; ++i) {
        numbers.emplace_back(static_cast<float>(i + call));
        expected = expected * 2 + static_cast<float>(i + call);
      }
      EXPECT_TRUE(equals(f(zeros({32, 32}), numbers), full({32, 32}, expected)));
    }
  }
}

TEST(Numbers, ReachEachGpuOfAPmap) {
  const auto f = pmap([](Array x, Array scale) { return psum(x * scale, "i"); },
                      {.axis_name = "i", .in_axes = {0, none}});
  const Array ones_on_each = pmap([](Array x) { return x + 1; })(zeros({2, 5}));
  EXPECT_TRUE(equals(f(ones_on_each, 3.F), full({2, 5}, 6.F)));
  SKIP_UNLESS_SIMULATED();
  EXPECT_EQ(cost_of([&] { f(ones_on_each, 4.F); }).copies, 0);
}

TEST(Waits, ATreeTakesOneForEachGpu) {
  SKIP_UNLESS_SIMULATED();
  const auto next = jit([](Array x) { return x + 1; });
  std::vector<Array> leaves;
  for (int i = 0; i < 100; ++i) leaves.push_back(next(device_put(zeros({9}), devices()[i % 2])));
  const WeftSimTotals cost = cost_of([&] { block_until_ready(tree_map(next, leaves)); });
  EXPECT_EQ(cost.host_synchronisations, 2);
}

}  // namespace
}  // namespace weft::testing
