// Every user of threads in Weft, in a program with OpenMP of its own. The build runs this under
// many of OpenMP's settings.
#include <algorithm>
#include <atomic>
#include <cfenv>
#include <cmath>
#include <thread>
#include <vector>

#include <gtest/gtest.h>
#include <omp.h>
#include <sched.h>
#include <unistd.h>

#include "weft/base/machine.h"
#include "weft/weft.h"

namespace weft {
namespace {

int count_wrong(const Array& x, double expected) { return sum(x != expected).item<int>(); }

void expect_right_results() {
  const Array a = ones({600, 500}), b = ones({500, 600});
  for (const DType dtype : {f32, f64}) {
    EXPECT_EQ(count_wrong(matmul(a.astype(dtype), b.astype(dtype)), 500), 0);
    EXPECT_EQ(count_wrong(jit([](Array x) { return matmul(x, x.T()); })(a.astype(dtype)), 500), 0);
    const Array images = ones({8, 32, 32, 16}, dtype), kernel = ones({3, 3, 16, 16}, dtype);
    EXPECT_EQ(count_wrong(nn::conv(images, kernel), 3 * 3 * 16), 0);
    const auto total = [&](Array weights) { return sum(nn::conv(images, weights)); };
    EXPECT_EQ(count_wrong(grad(total)(kernel), 8 * 30 * 30), 0);
    EXPECT_EQ(count_wrong(linalg::solve(2 * eye(500).astype(dtype), b), 0.5), 0);
  }
  EXPECT_EQ(count_wrong(matmul(a.reshape({10, -1}), b.reshape({-1, 10})), 30'000), 0);
  EXPECT_EQ(count_wrong(jit([](Array x) { return exp(x - 1) + x; })(a), 2), 0);
  const auto shared = pmap([&](Array x) { return psum(matmul(x, b), "i"); }, {.axis_name = "i"});
  EXPECT_EQ(count_wrong(shared(stack({a, a})), 1000), 0);
}

// It comes first, because the other tests set the number.
TEST(OpenMp, BindingLeavesADeviceForEachCore) {
  cpu_set_t cores;
  ASSERT_EQ(sched_getaffinity(getppid(), sizeof cores, &cores), 0);
  const double all = CPU_COUNT(&cores);
#pragma omp parallel
  omp_get_thread_num();
  EXPECT_EQ(device_count(),
            std::min(all, std::ceil(detail::ContainerLimits().cores.value_or(all))));
}

TEST(OpenMp, ResultsAreRightAndTheUsersSettingsStay) {
  set_cpu_device_count(2);
  const int threads = omp_get_max_threads(), is_dynamic = omp_get_dynamic();
  expect_right_results();
  EXPECT_EQ(omp_get_max_threads(), threads);
  EXPECT_EQ(omp_get_dynamic(), is_dynamic);
}

TEST(OpenMp, ResultsAreRightInsideTheUsersRegions) {
  set_cpu_device_count(2);
  for ([[maybe_unused]] const int threads : {1, 2}) {
#pragma omp parallel num_threads(threads)
    expect_right_results();
  }
}

TEST(OpenMp, ResultsAreRightOnThreadsWithTeamsOfTheirOwnSizes) {
  set_cpu_device_count(2);
  std::vector<std::jthread> callers;
  for (const int threads : {1, 2, 5}) {
    callers.emplace_back([=] {
      omp_set_num_threads(threads);
      expect_right_results();
    });
  }
}

// From this size on, OpenBLAS's own threads do the factorisations.
TEST(OpenMp, ALargeFactorisationIsRight) {
  const Array a = cos(arange(1 << 22).astype(f64) * 1e-3).reshape({-1, 64}) + eye(1 << 16, 64);
  const auto [q, r] = linalg::qr(a);
  EXPECT_TRUE(allclose(matmul(q, r), a));
  EXPECT_TRUE(allclose(matmul(q.T(), q), eye(64)));
}

// Rounded upward, 1 + 2^-30 would be the float after 1.
TEST(OpenMp, TheRoundingOfTheUsersThreadsIsNeitherUsedNorChanged) {
  const Array a = concatenate({ones({600, 1}), full({600, 499}, 0x1p-40F)}, {.axis = 1});
  std::fesetround(FE_UPWARD);
#pragma omp parallel
  std::fesetround(FE_UPWARD);
  EXPECT_EQ(count_wrong(matmul(a, ones({500, 600})), 1), 0);
  EXPECT_EQ(count_wrong(ones({600, 500}) + 0x1p-30F, 1), 0);
  std::atomic<int> changed = 0;
#pragma omp parallel
  {
    const volatile float subnormal = 1e-40F;
    if (std::fegetround() != FE_UPWARD || subnormal * 2 == 0) ++changed;
    std::fesetround(FE_TONEAREST);
  }
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(changed, 0);
}

}  // namespace
}  // namespace weft

/// OpenMP's runtime loses some of its state when a team outgrows the cores.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char* __lsan_default_suppressions() { return "leak:___kmp_allocate"; }
