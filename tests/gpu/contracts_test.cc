// What CUDA, cuBLAS and NCCL do behind a caller's back, and that Weft neither hangs nor waits on
// it. The simulator refuses each of these hazards, so a call that meets one throws.
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <thread>
#include <vector>

#include "tests/gpu/simulator.h"
#include "tests/support/callback.h"
#include "tests/support/expect.h"

namespace weft::testing {
namespace {

/// Simulated GPUs of this size always count as nearly full.
const int kHasLittleMemory = setenv("WEFT_SIM_MEMORY_MB", "512", 1);

/// A `pmap` in which rank 0 gets far ahead, so that its collectives lack a rank for a while.
template <class F>
auto with_late_peers(F f) {
  const auto body = [f](Array x) {
    call_back(axis_index("i"), [](int rank) {
      if (rank > 0) std::this_thread::sleep_for(std::chrono::milliseconds(100));
    });
    return f(x);
  };
  return pmap(body, {.axis_name = "i"});
}

Array swapped(const Array& x) { return ppermute(x, "i", {{0, 1}, {1, 0}}); }

TEST(LazyLoading, AProductMayFirstRunAfterACollective) {
  NEEDS_DEVICES(2);
  for (const DType dtype : {f32, f64, bf16}) {
    const auto f = with_late_peers([](Array x) { return matmul(psum(x, "i"), x); });
    EXPECT_TRUE(equals(f(ones({2, 48, 48}, dtype)), full({2, 48, 48}, 96, dtype)));
  }
}

TEST(LazyLoading, AProductMayFirstRunInALaterCall) {
  NEEDS_DEVICES(2);
  const auto product = with_late_peers([](Array x) { return matmul(psum(x, "i"), x); });
  const Array x = ones({2, 40, 40});
  EXPECT_TRUE(equals(product(x), 80 * x));
  EXPECT_TRUE(equals(jit(product, {.precision = Precision::kTf32})(x), 80 * x));
}

TEST(LazyLoading, AnotherThreadMayMultiplyNewShapesMeanwhile) {
  NEEDS_DEVICES(2);
  const auto total = with_late_peers([](Array x) { return psum(x, "i"); });
  std::atomic<bool> is_done = false;
  const std::jthread other([&] {
    for (int n = 50; n < 54; ++n) {
      EXPECT_TRUE(equals(matmul(device_put(ones({n, n}), Device()), eye(n)), ones({n, n})));
    }
    is_done = true;
  });
  while (!is_done) EXPECT_TRUE(equals(total(array({1, 2})), array({3, 3})));
}

TEST(LaunchQueue, ARankFarAheadStillNoticesThatItsPeerHasFailed) {
  NEEDS_DEVICES(2);
  const auto f = with_late_peers([](Array n) {
    const Array zero = while_loop([](Array k) { return k > 0; }, [](Array k) { return k - 1; }, n,
                                  {.max_steps = 5});
    return fori_loop(0, 700, [](Array, Array y) { return swapped(y) + 1; }, zero + n);
  });
  EXPECT_TRUE(equals(f(array({1, 2})), array({701, 702})));
  EXPECT_TRUE(throws([&] { f(array({1, 9})); }, "max_steps"));
  EXPECT_TRUE(equals(f(array({3, 1})), array({703, 701})));
}

TEST(LateConnections, ANewPeerOrSizeMayFollowAKnownCollective) {
  NEEDS_DEVICES(3);
  const Array x = array({1, 2, 3});
  const auto total = [](Array y) { return psum(y, "i"); };
  EXPECT_TRUE(equals(with_late_peers(total)(x), full({3}, 6)));
  const auto to_peer = [&](Array y) { return ppermute(total(y) + y, "i", {{0, 2}}); };
  EXPECT_TRUE(equals(with_late_peers(to_peer)(x), array({0, 0, 7})));
  const auto large = [&](Array y) { return max(total(total(y) + arange(50'000))); };
  EXPECT_TRUE(equals(with_late_peers(large)(x), full({3}, 3 * 50'005)));
}

TEST(LateConnections, ACollectiveMayFirstRunInALaterCall) {
  NEEDS_DEVICES(4);
  const auto f = with_late_peers([](Array x) {
    const Array y =
        cond(pmax(x, "i") > 10, [](Array v) { return psum(v, "i"); }, [](Array v) { return v; }, x);
    return max(all_gather(pmin(y, "i") + x, "i"));
  });
  EXPECT_TRUE(equals(f(array({1, 2, 3, 4})), full({4}, 1 + 4)));
  EXPECT_TRUE(equals(f(array({1, 2, 3, 14})), full({4}, 20 + 14)));
}

TEST(LateConnections, AreMadeOnceForAllPrograms) {
  NEEDS_DEVICES(2);
  SKIP_UNLESS_SIMULATED();
  const auto groups_of_first_call = [](int factor) {
    const auto f = pmap([&](Array x) { return psum(factor * x, "i"); }, {.axis_name = "i"});
    return cost_of([&] { f(ones({2, 123})); }).nccl_groups;
  };
  EXPECT_EQ(groups_of_first_call(2), 2 * 2);
  EXPECT_EQ(groups_of_first_call(3), 2);
}

TEST(LateConnections, GetTheCachedMemoryOfANearlyFullGpu) {
  NEEDS_DEVICES(2);
  SKIP_UNLESS_SIMULATED();
  const auto allocations = [] {
    return cost_of([] { device_put(array(std::vector(30'001, 1)), Device()); }).allocations;
  };
  allocations();
  EXPECT_EQ(allocations(), 0);
  pmap([](Array x) { return psum(x, "i"); }, {.axis_name = "i"})(ones({2, 321}));
  EXPECT_EQ(allocations(), 1);
}

TEST(PageableMemory, AnUploadDoesNotWaitAndADownloadWaitsOnce) {
  SKIP_UNLESS_SIMULATED();
  const auto add = jit([](Array x, Array y) { return x + y; });
  const std::vector<int> values(20'000, 1);
  Array total = add(array(values), array(values));
  const WeftSimTotals uploads = cost_of([&] {
    for (int i = 0; i < 8; ++i) total = add(std::move(total), array(values));
  });
  EXPECT_EQ(uploads.copies, 8);
  EXPECT_EQ(uploads.host_synchronisations, 0);
  const auto download = [&] { EXPECT_EQ(total.to_vector<int>(), std::vector(20'000, 10)); };
  EXPECT_EQ(cost_of(download).host_synchronisations, 1);
}

TEST(PageableMemory, ArraysLargerThanThePinnedMemoryArriveWhole) {
  std::vector<int> values(11'000'003);
  std::iota(values.begin(), values.end(), 0);
  const Array small = device_put(array({1, 2, 3}), Device()) + 1;
  const Array large = device_put(array(values), Device());
  EXPECT_TRUE(large.to_vector<int>() == values);
  EXPECT_TRUE(equals(small, array({2, 3, 4})));
}

TEST(SignOfNan, FollowsNegationAbsAndCopysign) {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  const auto signs = [](Array x) {
    return stack({-x, abs(x), -abs(x), copysign(x, -ones_like(x)), copysign(x, ones_like(x)),
                  copysign(ones_like(x), -x)});
  };
  const Array expected =
      array({{1, 0, 1}, {0, 0, 0}, {1, 1, 1}, {1, 1, 1}, {0, 0, 0}, {1, 0, 1}}) == 1;
  for (const DType dtype : {f16, bf16, f32, f64}) {
    const Array x = device_put(array({kNan, -kNan, 2.}).astype(dtype), Device());
    EXPECT_TRUE(equals(signbit(jit(signs)(x)), expected)) << dtype;
    EXPECT_TRUE(equals(jit([&](Array y) { return signbit(signs(y)); })(x), expected)) << dtype;
  }
}

}  // namespace
}  // namespace weft::testing
