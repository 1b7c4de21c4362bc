// Control flow on a GPU: tiny loops in one thread, a thread for each row, and CUDA graphs.
#include <cmath>
#include <thread>
#include <utility>
#include <vector>

#include "tests/gpu/simulator.h"
#include "tests/support/expect.h"

namespace weft::testing {
namespace {

Array on_gpu(const Array& x) { return device_put(x, Device()); }

/// Too large for one thread.
constexpr int kWide = 1000;
/// A product of such matrices is too large for one block.
constexpr int kSide = 32;

/// Expects the CPU's results from a few launches, with no wait.
template <class F, class... Args>
void expect_serial(const F& function, const Args&... args) {
  const auto f = jit(function);
  const std::vector<Array> expected = tree_leaves(f(device_put(args, devices("cpu")[0])...));
  const std::vector<Array> actual = tree_leaves(f(args...));
  for (std::size_t i = 0; i < expected.size(); ++i) {
    EXPECT_TRUE(allclose(actual[i].astype(f64), expected[i].astype(f64), {.rtol = 1e-4})) << i;
  }
  if (!is_simulated()) return;
  const WeftSimTotals cost = cost_of([&] { f(args...); });
  EXPECT_LE(cost.kernels.launches, 10);
  EXPECT_EQ(cost.host_synchronisations, 0);
}

TEST(SerialControl, AWhileLoopWithABranchIsOneKernel) {
  const auto collatz_steps = [](Array start) {
    const auto step = [](std::pair<Array, Array> state) {
      const Array next = cond(
          state.first % 2 == 0, [](Array n) { return n >> 1; }, [](Array n) { return 3 * n + 1; },
          state.first);
      return std::pair(next, state.second + 1);
    };
    return while_loop([](std::pair<Array, Array> state) { return state.first != 1; }, step,
                      std::pair(start, zeros_like(start)))
        .second;
  };
  EXPECT_EQ(jit(collatz_steps)(array(27)).item<int>(), 111);
  expect_serial(collatz_steps, array(97));
}

TEST(SerialControl, AScanAndItsGradientTakeAFewLaunchesAtAnyLength) {
  for (const int length : {3, 2000}) {
    const auto energy = [&](Array k, Array start) {
      const auto step = [&](Array y) {
        return std::pair(y + 0.001 * stack({y[1], -k * sin(y[0])}), sum(y * y));
      };
      return mean(scan(step, start, none, {.length = length}).second);
    };
    expect_serial(value_and_grad<0, 1>(energy), array(9.8F), array({1.F, 0.5F}));
  }
}

TEST(SerialControl, FoldsScattersAndProductsRunInTheThread) {
  const auto mix = [](Array x, Array rows) {
    const auto step = [&](Array i, Array y) {
      const Array counted = y.at((rows + i) % 3).add(1);
      return tanh(cumsum(counted, {.axis = 1}) + matmul(y, y.T()) - max(y, {.axis = 0}));
    };
    return fori_loop(0, 7, step, x);
  };
  expect_serial(mix, arange(9).reshape({3, 3}).astype(f64) / 9, array({0, 2, 2}));
}

TEST(SerialControl, CarriesOfEveryWidthTradePlaces) {
  for (const DType dtype : {bool_, i8, bf16, f32, i64}) {
    for (const int size : {1, 5, 40}) {
      const auto rotate = [](Array x) {
        return fori_loop(0, 101, [](Array, Array y) { return flip(y); }, x);
      };
      const Array x = (arange(size) % 3).astype(dtype);
      EXPECT_TRUE(equals(jit(rotate)(x), flip(x))) << dtype << ' ' << size;
      expect_serial(rotate, x);
    }
  }
}

TEST(ThreadedLoops, AScanUnderVmapIsOneLaunchAtAnyLength) {
  SKIP_UNLESS_SIMULATED();
  const auto filter = jit(vmap([](Array xs) {
    const auto step = [](Array y, Array x) { return std::pair(tanh(y + x), y); };
    return scan(step, array(0.F), xs);
  }));
  for (const auto& [rows, length] : {std::pair(2, 3), {100, 3}, {100, 2000}}) {
    const Array xs = on_gpu(ones({rows, length}));
    filter(xs);
    const WeftSimTotals cost = cost_of([&] { filter(xs); });
    EXPECT_EQ(cost.kernels.launches, 1) << rows << " by " << length;
    EXPECT_EQ(cost.host_synchronisations, 0);
  }
}

TEST(ThreadedLoops, AWhileOrAGradientUnderVmapTakesAFewLaunches) {
  const Array x = arange(kWide).astype(f32) / kWide;
  const auto root = [](Array a) {
    return while_loop([&](Array y) { return abs(y * y - a) > 1e-5; },
                      [&](Array y) { return (y + a / y) / 2; }, a + 1);
  };
  expect_serial(vmap(root), x + 1);
  const auto settle = [](Array k) {
    return fori_loop(0, 300, [&](Array, Array y) { return cos(k * y); }, k);
  };
  expect_serial(vmap(grad(settle)), x);
}

Array layers(Array x, Array w) {
  for (int i = 0; i < 3; ++i) x = matmul(x, w) + 1;
  return x;
}

TEST(Graphs, AStepThatIsCalledAgainIsReplayedOnItsNewData) {
  const auto step = jit(layers);
  const Array w = on_gpu(eye(32));
  Array x = on_gpu(zeros({32, 32}));
  for (int i = 0; i < 10; ++i) x = step(x, w);
  EXPECT_TRUE(equals(x, full({32, 32}, 30.F)));
  SKIP_UNLESS_SIMULATED();
  const WeftSimTotals cost = cost_of([&] {
    for (int i = 0; i < 10; ++i) x = step(x, w);
  });
  EXPECT_EQ(cost.graph_launches, 10);
  EXPECT_EQ(cost.cublas_calls, 30);
  EXPECT_EQ(cost.graphs_made, 0);
  EXPECT_TRUE(equals(x, full({32, 32}, 60.F)));
}

TEST(Graphs, ManySetsOfAddressesEachGetTheirOwnResult) {
  const auto step = jit(layers);
  const Array w = on_gpu(eye(32));
  std::vector<Array> inputs(60);
  for (int i = 0; i < 60; ++i) inputs[i] = on_gpu(full({32, 32}, 1.F * i));
  for (int i = 0; i < 240; ++i) {
    EXPECT_EQ(step(inputs[i / 4], w).to_vector<float>().back(), i / 4 + 3);
  }
}

TEST(Graphs, AreRecordedAnewAfterMemoryWasReleased) {
  const auto step = jit(layers);
  const Array x = on_gpu(zeros({32, 32})), w = on_gpu(eye(32));
  for (int i = 0; i < 9; ++i) {
    EXPECT_EQ(step(x, w).to_vector<float>().back(), 3);
    if (i % 3 == 2) release_memory();
  }
}

TEST(Graphs, ALongLoopReplaysOneGraph) {
  for (const int trips : {4096, 4097, 4353, 5000}) {
    const auto f = jit([&](Array x, Array shift) {
      return fori_loop(0, trips, [&](Array, Array y) { return matmul(y, shift); }, x);
    });
    const Array x = on_gpu(eye(kSide)), shift = on_gpu(roll(eye(kSide), 1, {.axis = 1}));
    Array y;
    const auto run = [&] { y = f(x, shift); };
    if (is_simulated() && trips > 4096) {
      const WeftSimTotals cost = cost_of(run);
      EXPECT_EQ(cost.graphs_made, 1);
      EXPECT_EQ(cost.graph_launches, trips / 256 - 1);
    } else {
      run();
    }
    EXPECT_TRUE(equals(y, roll(eye(kSide), trips, {.axis = 1}))) << trips;
  }
}

TEST(Graphs, TheBodyOfAWhileLoopIsReplayed) {
  const auto f = jit([](Array x, Array w) {
    return while_loop([](Array y) { return y[0][0] < 60; }, [&](Array y) { return layers(y, w); },
                      x);
  });
  EXPECT_TRUE(equals(f(zeros({32, 32}), eye(32)), full({32, 32}, 60.F)));
  SKIP_UNLESS_SIMULATED();
  EXPECT_GE(cost_of([&] { f(zeros({32, 32}), eye(32)); }).graph_launches, 18);
}

TEST(Graphs, EachPrecisionHasItsOwn) {
  SKIP_UNLESS_SIMULATED();
  const auto exact = jit(layers), rounded = jit(layers, {.precision = Precision::kTf32});
  const Array x = on_gpu(full({32, 32}, 0x1.001p+12F)), w = on_gpu(eye(32));
  for (int i = 0; i < 4; ++i) {
    EXPECT_EQ(exact(x, w).to_vector<float>()[0], 4100);
    EXPECT_EQ(rounded(x, w).to_vector<float>()[0], 4097);
  }
}

TEST(Graphs, ThreadsRecordAndReplayAtOnce) {
  const auto step = jit(layers);
  const Array w = on_gpu(eye(32));
  std::vector<Array> results(4);
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < 4; ++i) {
      threads.emplace_back([&, i] {
        results[i] = full({32, 32}, 100.F * i);
        for (int trip = 0; trip < 30; ++trip) results[i] = step(results[i], w);
      });
    }
  }
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(equals(results[i], full({32, 32}, 100.F * i + 90)));
}

TEST(Graphs, AFailureWhileRecordingIsReportedAndTheNextRunWorks) {
  SKIP_UNLESS_SIMULATED();
  int size = 32;
  for (const char* function : {"cuStreamBeginCapture", "cuLaunchKernel", "cublasSetWorkspace",
                               "cuGraphInstantiateWithFlags", "cuGraphUpload", "cuGraphLaunch"}) {
    const Array x = on_gpu(zeros({++size, 32})), w = on_gpu(eye(32));
    const auto step = jit(layers);
    step(x, w);
    {
      const InjectedFailure failure(std::string(function) + ":1=1");
      EXPECT_TRUE(throws([&] { step(x, w); }, function)) << function;
    }
    EXPECT_TRUE(equals(step(x, w), full({size, 32}, 3.F))) << function;
  }
}

}  // namespace
}  // namespace weft::testing
