// Two GPUs: what NCCL needs done around it, and how a launch fails.
#include <atomic>
#include <limits>
#include <thread>
#include <vector>

#include "tests/gpu/simulator.h"
#include "tests/support/expect.h"

namespace weft::testing {
namespace {

template <class F>
auto on_both(F f) {
  return pmap(f, {.axis_name = "i"});
}

Array sum_of_both(const Array& x) {
  return on_both([](Array row) { return psum(row, "i"); })(x);
}

TEST(Nccl, ArraysMoveBetweenGpus) {
  NEEDS_DEVICES(2);
  const Array x = arange(20'000);
  const Array there = device_put(jit([](Array y) { return y + 1; })(x), devices()[1]);
  const Array result = there - 1;
  EXPECT_EQ(result.devices(), std::vector{devices()[1]});
  EXPECT_TRUE(equals(result, x));
}

TEST(Nccl, MaximaAndMinimaKeepNanAndTheSignOfZero) {
  NEEDS_DEVICES(2);
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Array x = array({{kNan, 1., -0., -2., -kInfinity}, {1., -kNan, 0., -3., kInfinity}});
  const auto extremes = on_both([](Array y) { return std::pair(pmax(y, "i"), pmin(y, "i")); });
  for (const DType dtype : {f16, bf16, f32, f64}) {
    const auto [most, least] = extremes(x.astype(dtype));
    EXPECT_TRUE(equals(most[1], array({kNan, kNan, 0., -2., kInfinity}).astype(dtype)));
    EXPECT_TRUE(equals(least[0], array({kNan, kNan, -0., -3., -kInfinity}).astype(dtype)));
  }
}

TEST(Nccl, SixteenBitIntegersWrap) {
  NEEDS_DEVICES(2);
  EXPECT_TRUE(equals(sum_of_both(array({30'000, 30'000}).astype(i16)), full({2}, -5536, i16)));
  EXPECT_TRUE(equals(sum_of_both(array({65'535, 2}).astype(u16)), full({2}, 1, u16)));
}

TEST(Nccl, ALoopOfCollectivesNeitherWaitsNorMovesItsInput) {
  NEEDS_DEVICES(2);
  SKIP_UNLESS_SIMULATED();
  const auto swap_often = on_both([](Array x) {
    return fori_loop(
        0, 25, [](Array, Array y) { return ppermute(y, "i", {{0, 1}, {1, 0}}) + 1; }, x);
  });
  Array x = swap_often(swap_often(array({0, 1000})));
  const WeftSimTotals cost = cost_of([&] { x = swap_often(std::move(x)); });
  EXPECT_EQ(cost.host_synchronisations, 0);
  EXPECT_EQ(cost.allocations, 0);
  EXPECT_GE(cost.nccl_operations, 50);
  EXPECT_TRUE(equals(x, array({1075, 75})));
}

TEST(Nccl, AnUnsplitArgumentThatIsOnBothGpusIsNotCopied) {
  NEEDS_DEVICES(2);
  SKIP_UNLESS_SIMULATED();
  const Array table = device_put(10 * arange(5), Sharding(Mesh(devices(), {{"i", 2}}), {}));
  const Array rows = shard(array({4, 1}));
  const auto look_up = pmap([](Array all, Array i) { return all[i]; }, {.in_axes = {none, 0}});
  Array found = look_up(table, rows);
  EXPECT_EQ(cost_of([&] { found = look_up(table, rows); }).copies, 0);
  EXPECT_TRUE(equals(found, array({{40}, {10}})));
}

TEST(Nccl, AFailedDeviceReleasesItsPeerAndSparesEarlierResults) {
  NEEDS_DEVICES(2);
  const auto count_down = on_both([](Array n) {
    const Array end = while_loop([](Array k) { return k > 0; }, [](Array k) { return k - 1; }, n,
                                 {.max_steps = 5});
    return psum(end + n, "i");
  });
  for (int round = 0; round < 2; ++round) {
    const Array earlier = count_down(array({1, 2}));
    EXPECT_TRUE(throws([&] { count_down(array({1, 9})); }, "max_steps"));
    EXPECT_TRUE(equals(earlier, array({3, 3})));
  }
}

TEST(Nccl, EveryFailedCallIsReportedAndTheNextLaunchWorks) {
  NEEDS_DEVICES(2);
  SKIP_UNLESS_SIMULATED();
  const auto f = on_both([](Array x) { return ppermute(psum(x, "i") + x, "i", {{0, 1}, {1, 0}}); });
  // Each failure aborts the communicators, so the next launch has to make them.
  for (const char* function : {"ncclAllReduce", "ncclGetUniqueId", "ncclCommInitRankConfig",
                               "ncclSend", "ncclRecv", "cuLaunchKernel"}) {
    const InjectedFailure failure(std::string(function) + ":1");
    EXPECT_TRUE(throws([&] { f(array({1, 2})); }, function)) << function;
  }
  EXPECT_TRUE(equals(f(array({1, 2})), array({5, 4})));
}

// The simulator refuses an allocation or a module's load while a collective lacks a rank.
TEST(Nccl, AnotherThreadMayAllocateAndCompileMeanwhile) {
  NEEDS_DEVICES(2);
  std::atomic<bool> is_done = false;
  const std::jthread other([&] {
    for (int size = 1; size <= 12; ++size) {
      const Array x = device_put(jit(cos)(zeros({size})), devices()[1]);
      EXPECT_TRUE(equals(x, ones({size})));
    }
    is_done = true;
  });
  for (int i = 0; i < 5 || !is_done; ++i) {
    EXPECT_TRUE(equals(sum_of_both(array({i, 1})), full({2}, i + 1)));
  }
}

TEST(Nccl, PmapRunsOnListedCpuDevicesButNotOnAMixture) {
  NEEDS_DEVICES(2);
  set_cpu_device_count(2);
  const auto total = [](Array x) { return psum(x, "i"); };
  const Array on_gpus = sum_of_both(array({1, 2}));
  const Array y = pmap(total, {.axis_name = "i", .devices = devices("cpu")})(on_gpus);
  EXPECT_EQ(y.devices(), devices("cpu"));
  EXPECT_TRUE(equals(sum_of_both(y), array({12, 12})));
  const PmapOptions mixed{.axis_name = "i", .devices = {devices()[0], devices("cpu")[0]}};
  EXPECT_TRUE(throws([&] { pmap(total, mixed)(y); }, "of one platform"));
}

}  // namespace
}  // namespace weft::testing
