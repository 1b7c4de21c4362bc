// Eight threads trace, compile and call shared functions at once.
#include <barrier>
#include <functional>
#include <thread>
#include <utility>
#include <vector>

#include "tests/support/expect.h"

namespace weft::testing {
namespace {

constexpr int kThreads = 8;

const bool kHasDevices = (set_cpu_device_count(4), true);

/// Runs the rounds on all threads, which start each of them together.
void in_rounds(int rounds, const std::function<void(int thread, int round)>& work) {
  std::barrier start(kThreads);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      for (int round = 0; round < rounds; ++round) {
        start.arrive_and_wait();
        EXPECT_NO_THROW(work(thread, round));
      }
    });
  }
}

TEST(Threads, ShareFunctionsWhileSomeShapesAreNewToAllAndSomeToOne) {
  const auto sum_of_squares = jit([](const Array& x) { return sum(x * x); });
  const auto slope = jit(grad(sum_of_squares));
  in_rounds(6, [&](int thread, int round) {
    const int size = round % 2 == 0 ? 1 + round : 10 + kThreads * round + thread;
    const Array x = full({size}, thread + 1.f);
    EXPECT_EQ(sum_of_squares(x).item<int>(), size * (thread + 1) * (thread + 1));
    EXPECT_TRUE(equals(slope(x), 2 * x));
    EXPECT_TRUE(equals(vmap(slope)(stack({x, -x})), stack({2 * x, -2 * x})));
  });
  EXPECT_EQ(slope.trace_count(), 3 + 3 * kThreads);
}

TEST(Threads, ShareKernelsThatUseThreadsAndLibraries) {
  const int n = 192;
  const Array shared = ones({n, n});
  const auto powers = jit([&](const Array& x) {
    return fori_loop(0, 2, [&](const Array&, const Array& y) { return matmul(y, shared) + 1; }, x);
  });
  in_rounds(2, [&](int thread, int /*round*/) {
    const auto start = static_cast<float>(thread);
    EXPECT_TRUE(equals(powers(start * shared), full({n, n}, (start * n + 1) * n + 1)));
    EXPECT_EQ(sum(full({1 << 18}, thread) + 1).item<int>(), (thread + 1) << 18);
  });
}

TEST(Threads, SharePmapsWhileOthersFail) {
  NEEDS_DEVICES(4);
  const auto total = pmap([](const Array& x) { return psum(x, "i"); }, {.axis_name = "i"});
  const auto bounded = pmap(
      [](const Array& x) {
        const auto is_small = [](const Array& y) { return y < 100; };
        return psum(while_loop(is_small, square, x, {.max_steps = 2}), "i");
      },
      {.axis_name = "i"});
  in_rounds(6, [&](int thread, int round) {
    const int rows = 1 + (thread + round) % 4;
    EXPECT_TRUE(equals(total(full({rows}, thread)), full({rows}, rows * thread)));
    EXPECT_TRUE(throws([&] { block_until_ready(bounded(array({10, 1}))); }, "max_steps"));
  });
}

}  // namespace
}  // namespace weft::testing
