// CPU devices are threads, of which there may be many more than cores.

#include <chrono>
#include <ctime>
#include <thread>
#include <vector>

#include "tests/support/callback.h"
#include "tests/support/expect.h"

namespace weft::testing {
namespace {

constexpr int kDevices = 64;

std::vector<Device> many_devices() {
  set_cpu_device_count(kDevices);
  return devices("cpu");
}

/// The share of one core that the process uses while this thread sleeps.
double load_during_a_nap() {
  constexpr std::chrono::duration<double> kNap{0.5};
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(kNap);
  return static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC / kNap.count();
}

TEST(CpuDevices, SixtyFourMakeSteadyProgress) {
  constexpr int kTrips = 300;
  std::vector<int> previous(kDevices);
  for (int i = 0; i < kDevices; ++i) previous[i] = (i + kDevices - 1) % kDevices;
  const auto trip = [&](const Array&, const Array& c) {
    return pshuffle(c, "i", previous) + pmin(c, "i") - pmax(c, "i") + kDevices;
  };
  const auto f = pmap([&](const Array& x) { return fori_loop(0, kTrips, trip, x); },
                      {.axis_name = "i", .devices = many_devices()});
  // Each trip turns the ring by one place, and adds 1.
  EXPECT_TRUE(equals(f(arange(kDevices)), roll(arange(kDevices), kTrips) + kTrips));
}

TEST(CpuDevices, RefuseAPmapInsideACallback) {
  const std::vector<Device> all = many_devices();
  const PmapOptions options{.axis_name = "i", .devices = {all[0], all[1]}};
  const auto inner = pmap([] { return pmax(axis_index("i"), "i"); }, options);
  const auto outer = [&] {
    call_back(axis_index("i"), [&](int /*index*/) { inner(); });
    return axis_index("i");
  };
  EXPECT_TRUE(throws([&] { pmap(outer, options)(); }, "inside another"));
  EXPECT_TRUE(equals(inner(), array({1, 1})));
}

TEST(CpuDevices, UseNoCpuBetweenLaunches) {
  const std::vector<Device> all = many_devices();
  for (const std::vector<Device>& list : {all, {all[0], all[1]}}) {
    const auto f =
        pmap([] { return psum(axis_index("i"), "i"); }, {.axis_name = "i", .devices = list});
    EXPECT_EQ(f()[0].item<int>(), list.size() * (list.size() - 1) / 2);
    EXPECT_LT(load_during_a_nap(), 0.05);
  }
}

TEST(CpuDevices, UseNoCpuWhileTheyWaitForALateOne) {
  const std::vector<Device> all = many_devices();
  for (const std::vector<Device>& list : {all, {all[0], all[1]}}) {
    double load = 1;
    const auto f = [&] {
      call_back(axis_index("i"), [&](int index) {
        if (index == 1) load = load_during_a_nap();
      });
      return pmax(axis_index("i"), "i");
    };
    pmap(f, {.axis_name = "i", .devices = list})();
    EXPECT_LT(load, 0.05);
  }
}

}  // namespace
}  // namespace weft::testing
