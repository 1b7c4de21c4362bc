// Things of the user's process that Weft must leave alone, or outlast. Each case has a new process.
#include <csignal>
#include <cstdlib>
#include <functional>
#include <latch>
#include <thread>

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include "tests/hardening/memory.h"
#include "tests/support/expect.h"

namespace weft::testing {
namespace {

void expect_in_new_process(const std::function<bool()>& claim) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(std::exit(claim() ? 0 : 1), ::testing::ExitedWithCode(0), "");
}

bool multiplies(DType dtype) {
  const Array a = ones({300, 300}, dtype);
  return equals(matmul(a, a), 300 * a);
}

bool uses_all_threads() {
  set_cpu_device_count(2);
  const auto total = pmap([](Array x) { return psum(x, "i"); }, {.axis_name = "i"});
  return multiplies(f32) && multiplies(f64) && equals(total(ones({2})), full({2}, 2.F)) &&
         equals(linalg::inv(2 * eye(200)), eye(200) / 2);
}

TEST(Process, APinnedThreadStaysPinned) {
  expect_in_new_process([] {
    cpu_set_t pinned{}, after{};
    bool is_right = false;
    std::thread([&] {
      CPU_SET(sched_getcpu(), &pinned);
      sched_setaffinity(0, sizeof pinned, &pinned);
      is_right = uses_all_threads();
      sched_getaffinity(0, sizeof after, &after);
    }).join();
    return is_right && CPU_EQUAL(&pinned, &after);
  });
}

TEST(Process, ASignalWaitsForTheUsersThread) {
  expect_in_new_process([] {
    const bool is_right = uses_all_threads();
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &awaited, nullptr);
    kill(getpid(), SIGUSR1);
    int number = 0;
    return sigwait(&awaited, &number) == 0 && is_right;
  });
}

TEST(Process, TheDestructorOfAKeyComputes) {
  expect_in_new_process([] {
    pthread_key_t key = 0;
    pthread_key_create(&key,
                       [](void* result) { *static_cast<bool*>(result) = uses_all_threads(); });
    bool is_right = false;
    std::thread([&] {
      if (uses_all_threads()) pthread_setspecific(key, &is_right);
    }).join();
    return is_right;
  });
}

TEST(Process, ExitsWhileAnotherThreadComputes) {
  // It is a race, so each library gets several chances.
  for (const DType dtype : {f32, f64, f32, f64, f32, f64}) {
    expect_in_new_process([=] {
      auto* const has_begun = new std::latch(1);
      std::thread([=] {
        const Array a = ones({600, 600}, dtype);
        matmul(a, a);
        has_begun->count_down();
        while (true) matmul(a, a);
      }).detach();
      has_begun->wait();
      return true;
    });
  }
}

TEST(Process, ALibraryThatLacksMemoryThrowsAndWorksLater) {
  if (kIsSanitized) GTEST_SKIP() << "a sanitizer needs more address space";
  const std::function<bool()> uses[] = {
      [] { return multiplies(f64); },
      []() -> bool { return equals(linalg::inv(2 * eye(5)), eye(5) / 2); },
      [] { return jit(exp)(zeros({})).item<float>() == 1; },
      [] {
        return sum(nn::conv(ones({2, 20, 20, 8}), ones({3, 3, 8, 8})) != 72).item<int>() == 0;
      }};
  for (const auto& use : uses) {
    expect_in_new_process([&] {
      {
        const MemoryCap cap(3 * kMebibyte);
        if (!throws(use, "out of memory")) return false;
      }
      return use();
    });
  }
}

}  // namespace
}  // namespace weft::testing
