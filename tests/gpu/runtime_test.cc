// One GPU: where arrays lie, what is queued, and how failures end.
#include <numeric>
#include <thread>
#include <vector>

#include "tests/gpu/simulator.h"
#include "tests/support/expect.h"

namespace weft::testing {
namespace {

Device cpu() { return devices("cpu").front(); }

Array on_gpu(const Array& x) { return device_put(x, Device()); }

std::vector<float> counting(int count) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), 0.f);
  return values;
}

TEST(Gpu, IsTheDefaultDevice) {
  EXPECT_EQ(format_as(Device()), "cuda:0");
  EXPECT_EQ(devices(), devices("cuda"));
  EXPECT_EQ(devices(), devices("gpu"));
  EXPECT_EQ(cpu().platform(), "cpu");
  EXPECT_EQ(ones({3}).devices(), std::vector{Device()});
  EXPECT_EQ(jit(sin)(ones({3})).devices(), std::vector{Device()});
}

TEST(Gpu, ArraysMoveToTheCpuAndBack) {
  for (const int count : {0, 1, 5, 100'000}) {
    const Array there = device_put(on_gpu(array(counting(count))), cpu());
    EXPECT_EQ(there.devices(), std::vector{cpu()});
    EXPECT_EQ(on_gpu(there).to_vector<float>(), counting(count));
  }
}

TEST(Gpu, OneFunctionRunsWhereItsDataLies) {
  const auto twice = jit([](Array x) { return 2 * x; });
  const Array x = arange(3), expected = array({0, 2, 4});
  for (const Device device : {Device(), cpu()}) {
    const Array y = twice(device_put(x, device));
    EXPECT_EQ(y.devices(), std::vector{device});
    EXPECT_TRUE(equals(y, expected));
  }
  EXPECT_EQ(twice.trace_count(), 1);
  const Array forced = jit([](Array y) { return 2 * y; }, {.device = cpu()})(on_gpu(x));
  EXPECT_EQ(forced.devices(), std::vector{cpu()});
  EXPECT_TRUE(equals(forced, expected));
}

TEST(Gpu, BorrowedMemoryMayChangeAsSoonAsACallReturns) {
  std::vector<float> lent = counting(20'000);
  const Array y = jit([](Array x) { return x + 0.f; })(borrow(std::span(lent), {20'000}));
  std::ranges::fill(lent, -1.f);
  EXPECT_EQ(y.to_vector<float>(), counting(20'000));
}

TEST(Gpu, ASmallArrayOfTheHostIsSentOnceAndNeverOverwritten) {
  SKIP_UNLESS_SIMULATED();
  const auto twice = jit([](Array x) { return 2 * x; });
  const Array x = array({1, 2, 3});
  EXPECT_EQ(cost_of([&] { twice(x); }).copies, 1);
  EXPECT_EQ(cost_of([&] { twice(x); }).copies, 0);
  EXPECT_TRUE(equals(twice(twice(x)), array({4, 8, 12})));
  EXPECT_TRUE(equals(twice(x), array({2, 4, 6})));
}

TEST(Gpu, CallsAndCountedLoopsDoNotWait) {
  SKIP_UNLESS_SIMULATED();
  const auto iterate = jit([](Array x, Array w) {
    return fori_loop(0, 50, [&](Array, Array y) { return roll(matmul(y, w), 1) + 1; }, x);
  });
  const Array w = on_gpu(eye(32));
  Array x = iterate(on_gpu(zeros({32, 32})), w);
  x = iterate(std::move(x), w);
  const WeftSimTotals cost = cost_of([&] { x = iterate(std::move(x), w); });
  EXPECT_EQ(cost.host_synchronisations, 0);
  EXPECT_EQ(cost.cublas_calls, 50);
  EXPECT_EQ(cost.allocations, 0);
  EXPECT_EQ(cost.module_loads, 0);
  EXPECT_EQ(cost_of([&] { block_until_ready(x); }).host_synchronisations, 1);
  EXPECT_TRUE(equals(x, full({32, 32}, 150.f)));
}

TEST(Gpu, EagerOperationsStayOnTheDevice) {
  SKIP_UNLESS_SIMULATED();
  const Array x = on_gpu(arange(12).reshape({4, 3}));
  Array y;
  const WeftSimTotals cost = cost_of([&] { y = sum(sort(-x[slice(1, 3)]) * x[0]); });
  EXPECT_EQ(cost.host_synchronisations, 0);
  EXPECT_EQ(y.item<int>(), (-4 - 2 * 3) + (-7 - 2 * 6));
  EXPECT_EQ(cost_of([&] { y = x[2]; }).module_loads, 0);
  EXPECT_TRUE(equals(y, array({6, 7, 8})));
}

TEST(Gpu, ProductsOfEveryLayoutEqualThoseOfTheCpu) {
  const Array a = (arange(2 * 24 * 20) % 7).reshape({2, 24, 20});
  const Array b = (arange(2 * 20 * 24) % 5).reshape({2, 20, 24});
  for (const DType dtype : {f16, bf16, f32, f64}) {
    for (const char* labels : {"bij,bjk->bik", "bji,bkj->bik", "bij,bjk->bki", "bij,bjk->ibk"}) {
      const auto product = jit([&](Array x, Array y) { return einsum(labels, x, y); });
      const std::pair operands(a.astype(dtype), b.astype(dtype));
      EXPECT_TRUE(
          equals(std::apply(product, operands), std::apply(product, device_put(operands, cpu()))))
          << labels << ' ' << dtype;
    }
  }
}

TEST(Gpu, WorkGoesOnAfterRunningOutOfMemory) {
  const auto huge = jit([](Array x) { return broadcast_to(x, {1 << 20, 1 << 19}); });
  EXPECT_TRUE(throws([&] { huge(1.f); }, "out of memory on GPU 0"));
  EXPECT_TRUE(equals(jit([](Array x) { return x + 1; })(arange(3)), array({1, 2, 3})));
}

TEST(Gpu, CachedBlocksAreFreedToMakeRoom) {
  SKIP_UNLESS_SIMULATED();
  const Array kept = on_gpu(arange(5));
  on_gpu(arange(4001));
  const InjectedFailure full("cuMemAlloc:1=2");
  EXPECT_TRUE(equals(on_gpu(arange(4002)), arange(4002)));
  EXPECT_EQ(cost_of([] { on_gpu(arange(4001)); }).allocations, 1);
  EXPECT_TRUE(equals(kept, arange(5)));
}

TEST(Gpu, TheCacheIsBoundedAndCanBeEmptied) {
  SKIP_UNLESS_SIMULATED();
  const auto held = [] {
    const std::string report = SIMULATOR(weft_sim_report)(), label = "not freed on GPU 0: ";
    return std::stoll(report.substr(report.find(label) + label.size()));
  };
  release_memory();
  const std::int64_t before = held();
  const std::vector<float> values = counting(250'000);
  for (int size = 200'000; size < 200'300; ++size) on_gpu(array(std::span(values).first(size)));
  EXPECT_LT(held() - before, 66 << 20);
  release_memory();
  EXPECT_EQ(held(), before);
}

TEST(Gpu, EveryFailedCallIsReportedAndTheNextRunWorks) {
  SKIP_UNLESS_SIMULATED();
  int size = 40;
  for (const char* function :
       {"cuMemAlloc", "cuMemcpyHtoDAsync", "cuModuleLoadDataEx", "cuModuleGetFunction",
        "cuLaunchKernel", "cublasGemmStridedBatchedEx", "cuMemcpyDtoHAsync", "cuCtxPushCurrent"}) {
    const Array x = ones({++size, 16});
    const auto f = jit([](Array a) { return matmul(a, a.T()) + 1; });
    {
      const InjectedFailure failure(std::string(function) + ":1=1");
      EXPECT_TRUE(throws([&] { f(x).to_vector<float>(); }, function)) << function;
    }
    EXPECT_TRUE(equals(f(x), full({size, size}, 17.f))) << function;
  }
}

TEST(Gpu, ThreadsShareIt) {
  const auto step = jit([](Array x) { return matmul(x, eye(20)) + 1; });
  std::vector<Array> results(4);
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < 4; ++i) {
      threads.emplace_back([&, i] {
        results[i] = full({20, 20}, 100.f * i);
        for (int trip = 0; trip < 30; ++trip) results[i] = step(std::move(results[i]));
      });
    }
  }
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(equals(results[i], full({20, 20}, 100.f * i + 30)));
}

}  // namespace
}  // namespace weft::testing
