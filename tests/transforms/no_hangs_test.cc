// What could make the devices of a pmap wait for ever gives an error instead.

#include <atomic>
#include <cstdint>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

#include "tests/support/callback.h"
#include "tests/support/expect.h"
#include "weft/runtime/buffer.h"

namespace weft::testing {
namespace {

using Function = std::function<Array(const Array&)>;

const bool kHasDevices = (set_cpu_device_count(8), true);

Function on_devices(const Function& f, const char* name = "i") {
  return pmap(f, {.axis_name = name});
}
Function on_rows(const Function& f, const char* name = "i") { return vmap(f, {.axis_name = name}); }

/// The line that the collective below counts as.
constexpr Location kSumLine = Location::current();
Array total(const Array& x) { return psum(x, "i", {}, kSumLine); }

Array sum_if(const Array& predicate, const Array& x) { return cond(predicate, total, negative, x); }

Array sum_repeatedly(const Array& trips, const Array& x) {
  return fori_loop(0, trips, [](const Array&, const Array& c) { return total(c); }, x);
}

void expect_devices_to_work() { EXPECT_TRUE(equals(on_devices(total)(arange(8)), full({8}, 28))); }

TEST(VaryingControl, IsRefusedAtTheLineOfTheCollective) {
  const Function branch = [](const Array& x) { return sum_if(x > 0, x); };
  const Function counted = [](const Array& x) { return sum_repeatedly(x, x); };
  const Function by_index = [](const Array& x) { return sum_repeatedly(axis_index("i"), x); };
  const Function in_the_test = [](const Array& x) {
    return while_loop([](Array c) { return total(c) < c + 9; }, [](Array c) { return c + 1; }, x);
  };
  const Function from_the_second_trip = [](const Array& x) {
    return while_loop([](Array c) { return c < 9; }, [&](Array c) { return total(c) + x; }, 1);
  };
  const Function carried_by_a_scan = [](const Array& x) {
    return fori_loop(0, 3, [&](const Array&, const Array& c) { return sum_if(c > 0, c) + x; }, 1);
  };
  const Function agreed_in_groups_only = [](const Array& x) {
    return sum_if(pmax(x, "i", {.groups = {{0, 1}, {2, 3}}}) > 1, x);
  };
  for (const Function& f : {branch, counted, by_index, in_the_test, from_the_second_trip,
                            carried_by_a_scan, agreed_in_groups_only, Function(jit(branch))}) {
    for (const auto map : {on_devices, on_rows}) {
      EXPECT_TRUE(throws([&] { map(f, "i")(arange(4)); }, "uniform, with pmax", kSumLine));
    }
  }
}

TEST(VaryingControl, IsRefusedBeforeAnythingRuns) {
  std::atomic<int> calls = 0;
  const Function counts = [&](const Array& x) {
    call_back(x, [&](int /*value*/) { ++calls; });
    return x;
  };
  const Function bad = on_devices([&](const Array& x) { return sum_if(counts(x) > 0, x); });
  const auto both = jit([&](const Array& x) { return bad(on_devices(counts)(x)); });
  EXPECT_TRUE(throws([&] { both(arange(3)); }, "uniform"));
  EXPECT_EQ(calls, 0);
}

TEST(VaryingControl, IsAcceptedOnceItIsUniform) {
  NEEDS_DEVICES(3);
  const Function branch = on_devices([](Array x) { return sum_if(pmax(x > 2, "i"), x); });
  EXPECT_TRUE(equals(branch(array({1, 2, 3})), array({6, 6, 6})));
  EXPECT_TRUE(equals(branch(array({1, 2, 0})), array({-1, -2, 0})));
  const Function loop = on_devices([](Array x) { return sum_repeatedly(pmax(x, "i"), x); });
  EXPECT_TRUE(equals(loop(array({1, 0, 3})), array({36, 36, 36})));
}

TEST(VaryingControl, IsAcceptedWithoutCollectives) {
  NEEDS_DEVICES(3);
  const Function f = on_devices([](const Array& x) {
    const auto add_index = [](const Array&, const Array& c) { return c + axis_index("i"); };
    return total(fori_loop(0, x, add_index, x));
  });
  EXPECT_TRUE(equals(f(array({5, 0, 1000})), full({3}, 5 + 0 + 3000)));
}

TEST(VaryingControl, MayVaryOverAnotherAxis) {
  NEEDS_DEVICES(6);
  const Function f = [](const Array& x) { return sum_repeatedly(axis_index("j"), x); };
  const Array x = array({{1, 2, 3}, {10, 20, 30}});
  EXPECT_TRUE(equals(on_devices(on_devices(f, "j"))(x), array({{1, 22, 66}, {10, 22, 66}})));
  EXPECT_TRUE(equals(on_devices(on_devices(f, "i"), "j")(x), array({{1, 2, 3}, {60, 60, 60}})));
}

/// Stands for rounding that differs between devices: the analysis takes its result for uniform.
const ir::Primitive kErratic("erratic", {.family = ir::Family::kHost,
                                         .type =
                                             [](const ir::Op&, std::span<const ir::Type>) {
                                               return std::vector{ir::Type{i32, {}}};
                                             },
                                         .evaluate =
                                             [](const ir::Op&, std::span<const ir::View>,
                                                std::span<const ir::View> results) {
                                               static std::atomic<int> calls = 0;
                                               *results[0].as<std::int32_t>() = 1 + calls++ % 2;
                                             }});

Array erratic(const Array& x) { return detail::bind_one(kErratic, {pmax(x, "i")}); }

TEST(SplitPredicate, IsFoundWhenTheProgramRuns) {
  NEEDS_DEVICES(8);
  const Function branch = [](const Array& x) { return sum_if(erratic(x) == 1, x); };
  const Function loop = [](const Array& x) { return sum_repeatedly(erratic(x), x); };
  for (const Function& f : {branch, loop}) {
    EXPECT_TRUE(throws([&] { on_devices(f)(arange(4)); }, "disagree on a predicate", kSumLine));
    expect_devices_to_work();
  }
}

TEST(SplitPredicate, NamesTheLineAlsoIfAnEqualProgramHasBeenCompiled) {
  NEEDS_DEVICES(4);
  const auto run = [](const Function& f) {
    on_devices([&](const Array& x) { return cond(erratic(x) == 1, f, negative, x); })(arange(4));
  };
  EXPECT_ERROR(run([](const Array& x) { return pmin(x, "i"); }), "disagree");
  EXPECT_ERROR(run([](const Array& x) { return pmin(x, "i"); }), "disagree");
}

TEST(SplitPredicate, IsFoundBetweenTheDevicesOfAnInnerPmap) {
  NEEDS_DEVICES(2);
  const Function f =
      on_devices([](const Array& x) { return cond(erratic(x) == 1, pmap(square), negative, x); });
  EXPECT_TRUE(throws([&] { f(ones({1, 2}, i32)); }, "disagree on a predicate"));
}

/// The devices trade values in a loop, and one calls `mishap` on the way.
void run_with_mishap(int device, const std::function<void()>& mishap) {
  const auto trip = [&](const Array& i, const Array& c) {
    call_back(i * 10 + axis_index("i"), [&](int where) {
      if (where == 30 + device) mishap();
    });
    return pshuffle(total(c), "i", {1, 2, 3, 0});
  };
  block_until_ready(on_devices([&](Array x) { return fori_loop(0, 9, trip, x); })(ones({4, 999})));
}

TEST(FailingDevice, ACallbackThatThrowsReachesTheCaller) {
  NEEDS_DEVICES(8);
  for (const int device : {0, 3}) {
    EXPECT_THROW(run_with_mishap(device, [] { throw std::domain_error("no"); }), std::domain_error);
    expect_devices_to_work();
  }
}

TEST(FailingDevice, SoDoesALackOfMemory) {
  NEEDS_DEVICES(8);
  constexpr std::int64_t kHuge = std::int64_t{1} << 47;
  const auto allocate = [] { runtime::Buffer::allocate(kHuge * 8); };
  EXPECT_TRUE(throws([&] { run_with_mishap(2, allocate); }, "out of memory"));
  expect_devices_to_work();

  const Function huge_result = [](const Array& x) { return broadcast_to(total(x), {kHuge}); };
  const Function huge_temporary = [&](const Array& x) { return total(huge_result(x))[0]; };
  for (const Function& f : {huge_result, huge_temporary}) {
    EXPECT_TRUE(throws([&] { on_devices(f)(ones({3})); }, "out of memory"));
    expect_devices_to_work();
  }
}

TEST(FailingDevice, SoDoesABoundThatIsExceeded) {
  NEEDS_DEVICES(3);
  const Function f = on_devices([](const Array& x) {
    const auto step = [](const Array& c) { return c - 1; };
    return total(x + while_loop([](const Array& c) { return c > 0; }, step, x, {.max_steps = 3}));
  });
  EXPECT_TRUE(throws([&] { f(array({1, 9, 2})); }, "max_steps = 3"));
  EXPECT_TRUE(equals(f(array({1, 3, 2})), array({6, 6, 6})));
}

TEST(HostThreads, MayCallPmapAndJitOnOverlappingDevices) {
  NEEDS_DEVICES(8);
  const std::vector<Device> all = devices();
  const std::vector<std::vector<Device>> lists = {
      {all[0], all[1], all[2]}, {all[2], all[1], all[0]}, {all[1], all[7]}, all};
  const Function shared = on_devices(total);
  std::vector<std::jthread> threads;
  for (const std::vector<Device>& list : lists) {
    threads.emplace_back([&] {
      const int rows = static_cast<int>(list.size());
      const auto own = pmap(total, {.axis_name = "i", .devices = list});
      const auto alone = jit([](const Array& x) { return sum(x); }, {.device = list.back()});
      for (int i = 0; i < 25; ++i) {
        EXPECT_EQ(alone(shared(own(full({rows}, i)))).item<int>(), rows * rows * rows * i);
      }
    });
  }
}

}  // namespace
}  // namespace weft::testing
