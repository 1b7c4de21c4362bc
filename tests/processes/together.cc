// Tests that all processes of a job run together, with two devices each. The oracle is a named vmap
// over the rows of them all.
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <thread>
#include <vector>

#include <sys/resource.h>
#include <unistd.h>

#include "tests/support/callback.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"

namespace weft::testing {
namespace {

using Function = std::function<Array(const Array&)>;

const bool kHasDevices = (set_cpu_device_count(2), true);

Function on_devices(const Function& f, const char* name = "i") {
  return pmap(f, {.axis_name = name});
}
Function on_rows(const Function& f, const char* name = "i") { return vmap(f, {.axis_name = name}); }

Array total(const Array& x) { return psum(x, "i"); }

Array sample(const Shape& shape) {
  return sin(1 + 2.7 * arange(zeros(shape).size(), f64)).reshape(shape);
}

/// This process's share of the rows of all.
Array own(const Array& all) {
  const std::int64_t share = all.shape(0) / process_count();
  return all[slice(share * process_index(), share * (process_index() + 1))];
}

/// Every collective in one function of a row of 12.
Function mixture(const AxisNames& axes, const ParticipantLists& groups = {}) {
  return [=](const Array& x) {
    const GatherOptions tiled{.tiled = true, .groups = groups};
    return concatenate({psum(x, axes, {groups}) * x, pmean(x, axes, {groups}),
                        pmax(x, axes, {groups}), pmin(x, axes, {groups}),
                        ppermute(x, axes, {{0, axis_size(axes) - 1}, {1, 0}}) * x,
                        all_gather(x[slice(2)], axes, tiled), psum_scatter(x * x, axes, tiled),
                        all_to_all(x, axes, {.tiled = true, .groups = groups}),
                        x * axis_index(axes) / axis_size(axes)});
  };
}

/// The processes' losses add up to that of all rows.
Function loss_of(const Function& f) {
  return [f](const Array& x) { return sum(sin(f(x))); };
}

void expect_matches(const Function& mapped, const Function& oracle, const Array& all) {
  EXPECT_TRUE(is_close(mapped(own(all)), own(oracle(all))));
  EXPECT_TRUE(is_close(jit(grad(loss_of(mapped)))(own(all)), own(grad(loss_of(oracle))(all))));
}

void expect_job_to_work() {
  EXPECT_TRUE(equals(on_devices(total)(ones({2}, i32)), full({2}, device_count())));
}

TEST(Processes, SeeTheirOwnDevicesAmongAll) {
  ASSERT_GT(process_count(), 1);
  const char* rank = std::getenv("OMPI_COMM_WORLD_RANK");
  EXPECT_EQ(std::to_string(process_index()), rank != nullptr ? rank : std::getenv("PMI_RANK"));
  const std::vector<Device> all = devices();
  ASSERT_EQ(all.size(), 2 * process_count());
  EXPECT_EQ(device_count(), all.size());
  for (int id = 0; id < device_count(); ++id) {
    EXPECT_EQ(all[id].id(), id);
    EXPECT_EQ(all[id].process_index(), id / 2);
  }
  const auto first = all.begin() + 2 * std::int64_t{process_index()};
  EXPECT_EQ(local_devices(), std::vector(first, first + 2));
  EXPECT_EQ(ones({2}).devices(), std::vector{*first});
  EXPECT_EQ(pmap(negative)(ones({2})).devices(), local_devices());
}

TEST(Processes, WaitForAllAtABarrier) {
  const auto file_of = [](int process) {
    return ::testing::TempDir() + "/barrier" + std::to_string(getppid()) + "." +
           std::to_string(process);
  };
  std::this_thread::sleep_for(std::chrono::milliseconds(200 * process_index()));
  write_file(file_of(process_index()), "");
  barrier();
  for (int i = 0; i < process_count(); ++i) EXPECT_TRUE(std::filesystem::exists(file_of(i)));
}

TEST(Collectives, SpanAllProcesses) {
  const Function f = mixture("i"), slope = grad(loss_of(f));
  const Array all = sample({device_count(), 12});
  expect_matches(on_devices(f), on_rows(f), all);
  EXPECT_TRUE(is_close(on_devices(slope)(own(all)), own(on_rows(slope)(all))));
  // With fewer rows than devices.
  expect_matches(on_devices(f), on_rows(f), sample({process_count(), 12}));
}

TEST(Collectives, TakeGroupsThatCutAcrossProcesses) {
  const Function f =
      process_count() == 2 ? mixture("i", {{3, 0}, {1, 2}}) : mixture("i", {{4, 0, 1}, {3, 5, 2}});
  expect_matches(on_devices(f), on_rows(f), sample({device_count(), 12}));
}

TEST(Collectives, ReduceEveryDtypeAsInOneProcess) {
  using Tree = std::vector<Array>;
  const auto f = [](const Tree& x) {
    return std::vector{psum(x, "i"), pmax(x, "i"), pmin(x, "i")};
  };
  // Small integers wrap, and a sum of bf16 would lose the ones unless it were rounded just once.
  const Array column = arange(device_count()).reshape({-1, 1});
  const Array x = concatenate({column, 100 + column * 0, where(column == 0, 256, 1)}, {.axis = 1});
  Tree all = {where(column == 2, NAN, column.astype(f32))};
  for (const DType dtype : {bool_, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64}) {
    all.push_back(x.astype(dtype));
  }
  const Tree actual = tree_leaves(pmap(f, {.axis_name = "i"})(tree_map(own, all)));
  const Tree expected = tree_leaves(vmap(f, {.axis_name = "i"})(all));
  for (std::size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(equals(actual[i], own(expected[i])));
}

TEST(Collectives, GiveEveryProcessTheSameBits) {
  const Function f = on_devices([](const Array& x) { return all_gather(total(x), "i"); });
  for (const std::int64_t size : {5, 100'003}) {
    const Array x = sample({device_count(), size}).astype(f32), all = x * exp(9 * x);
    const Array sums = f(own(all))[0];
    EXPECT_TRUE(equals(sums, broadcast_to(sums[0], sums.shape())));
    EXPECT_TRUE(is_close(sums[0], sum(all, {.axis = 0}), {.atol = 0.01}));
  }
}

TEST(Pmap, SpansProcessesWithItsOutermostAxisOnly) {
  const Array all = sample({process_count(), 2, 12});
  for (const Function& f : {mixture("i"), mixture("j"), mixture({"j", "i"})}) {
    expect_matches(on_devices(on_devices(f, "j")), on_rows(on_rows(f, "j")), all);
  }
  const Function count = jit(on_devices([](const Array&) { return psum(1, "j"); }, "j"));
  EXPECT_EQ(count(ones({2}))[0].item<int>(), device_count());
  EXPECT_TRUE(equals(pmap(count)(ones({1, 2})), array({{2, 2}})));
}

TEST(Pmap, SumsTheGradientOfAnUnmappedArgumentOverAllProcesses) {
  const auto f = [](const Array& w, const Array& x) { return pmean(sin(w * x), "i"); };
  const auto mapped = pmap(f, {.axis_name = "i", .in_axes = {none, 0}, .out_axes = none});
  const Array w = array(0.7), all = sample({device_count()});
  EXPECT_TRUE(is_close(mapped(w, own(all)), mean(sin(w * all))));
  EXPECT_TRUE(is_close(grad(mapped)(w, own(all)), mean(all * cos(w * all))));
}

TEST(Pmap, HoldsLoopsAndRunsInThem) {
  const Function repeated = [](const Array& x) {
    return while_loop([](const Array& c) { return pmin(c, "i") < 3; },
                      [&](const Array& c) { return pmean(c, "i") + exp(x); }, x, {.max_steps = 20});
  };
  const auto twice = [](const Function& f) -> Function {
    return [f](Array x) { return fori_loop(0, 2, [&](Array, Array c) { return sin(f(c)); }, x); };
  };
  expect_matches(twice(on_devices(repeated)), twice(on_rows(repeated)), sample({device_count()}));
}

TEST(Pmap, TakesAnyListOfGlobalDevices) {
  const auto gather = [](const std::vector<Device>& list, const Array& rows) {
    return pmap([](const Array& x) { return all_gather(x, "i"); },
                {.axis_name = "i", .devices = list})(rows);
  };
  const std::vector<Device> all = devices(), list = {all[3], all[0], all[2]};
  if (process_index() == 0) {
    EXPECT_TRUE(equals(gather(list, array({0})), array({{3, 0, 2}})));
  } else if (process_index() == 1) {
    EXPECT_EQ(gather(list, array({3, 2})).devices(), (std::vector{all[3], all[2]}));
    EXPECT_TRUE(throws([&] { gather(list, arange(3)); }, "3, but 2 devices of this process"));
  } else {
    EXPECT_TRUE(throws([&] { gather(list, array({0})); }, "belongs to process 2"));
  }
  // Its own devices need no other process.
  if (process_index() == 1) EXPECT_EQ(gather(local_devices(), arange(2)).shape(), (Shape{2, 2}));
  expect_job_to_work();
}

TEST(Pmap, MistakesGiveTheNumbers) {
  const Device remote = devices()[process_index() == 0 ? 2 : 0];
  EXPECT_ERROR(pmap(negative)(ones({3})), "3 rows over 2 devices, which are those of this process");
  EXPECT_ERROR(pmap(pmap(negative))(ones({2, 2})), "2 x 2 = 4 rows");
  EXPECT_ERROR(device_put(ones({2}), remote), "process");
  EXPECT_ERROR(replicate(ones({2}), devices()), "process");
  EXPECT_ERROR(jit(negative, {.device = remote})(ones({2})), "process");
}

TEST(Disagreement, AboutTheProgramIsAnErrorInAllProcesses) {
  const bool is_odd = process_index() == 1;
  const Array x = ones({2});
  EXPECT_ERROR(pmap([&](Array v) { return v + (is_odd ? 1 : 2); })(x), "different programs");
  EXPECT_ERROR(pmap(negative)(ones({2, is_odd ? 3 : 4})), "different programs");
  EXPECT_ERROR(pmap(negative)(ones({is_odd ? 1 : 2})), "different programs");
  EXPECT_ERROR(is_odd ? barrier() : void(pmap(negative)(x)), "is in the");
  expect_job_to_work();
}

TEST(Disagreement, AboutTheOrderIsToo) {
  const Function f = on_devices(total), g = on_devices([](Array x) { return pmax(x, "i"); });
  for (const Function& next : process_index() == 0 ? std::vector{f, g} : std::vector{g, f}) {
    EXPECT_TRUE(throws([&] { next(ones({2})); }, "in the same order"));
  }
  expect_job_to_work();
}

TEST(Disagreement, AboutAPredicateIsToo) {
  const auto loop = [](const Array& x, const Array& trips) {
    return fori_loop(0, trips, [](const Array&, const Array& c) { return total(c); }, x);
  };
  const auto f = pmap(loop, {.axis_name = "i", .in_axes = {0, none}});
  EXPECT_TRUE(throws([&] { f(ones({2}), array(process_index() + 1)); }, "disagree on a predicate"));
  EXPECT_TRUE(equals(f(ones({2}, i32), array(1)), full({2}, device_count())));
}

TEST(Failure, OfADeviceReachesAllProcessesAndWorkGoesOn) {
  for (const int trip : {0, 2, 4}) {
    const auto body = [&](const Array& i, const Array& c) {
      const Array sum = total(c);
      call_back(i * 10 + axis_index("i"), [&](int where) {
        if (where == trip * 10 + 3) throw Error("on purpose");
      });
      return sum;
    };
    const Function f = on_devices([&](const Array& x) { return fori_loop(0, 5, body, x); });
    EXPECT_TRUE(throws([&] { f(ones({2, 50'000})); },
                       process_index() == 1 ? "on purpose" : "process 1 has failed: on purpose"));
    expect_job_to_work();
  }
}

TEST(MessageLog, HasTheMessagesOfAllProcesses) {
  const Function f = [](const Array& x) {
    return while_loop([](Array v) { return pmax(v[0], "i") < 3; },
                      [](Array v) { return ppermute(v, "i", {{0, 3}, {3, 0}}) + 1; }, x);
  };
  const Array all = zeros({device_count(), 4});
  for (const Function& g : {f, Function(total)}) {
    EXPECT_EQ(format_as(record_messages(on_devices(g), own(all))),
              format_as(record_messages(on_rows(g), all)));
  }
  // One process may record alone, unless the messages depend on values.
  const auto call = [&](const Function& g) {
    if (process_index() == 0) return (void)record_messages(on_devices(g), own(all));
    on_devices(g)(own(all));
  };
  call(total);
  EXPECT_TRUE(throws([&] { call(f); }, "process"));
  expect_job_to_work();
}

TEST(MessageLog, KnowsTheTripsOfOtherProcesses) {
  const Function row = [](const Array& x) {
    const auto step = [](Array, Array v) { return ppermute(v, "j", {{0, 1}}); };
    return on_devices([&](const Array& v) { return fori_loop(0, axis_index("i"), step, v); },
                      "j")(x);
  };
  const MessageLog log = record_messages(on_devices(row), zeros({1, 2}));
  EXPECT_EQ(log.rounds(), process_count() - 1);
  EXPECT_EQ(log.messages().size(), process_count() * (process_count() - 1) / 2);
}

TEST(Failure, ToAllocateResultsInOneProcessDoesToo) {
  constexpr std::int64_t kBytes = std::int64_t{1} << 30;
  const auto f = pmap([](const Array& x) { return broadcast_to(total(x), {kBytes}); },
                      {.axis_name = "i", .devices = devices("cpu")});
  const Array x = ones({2}, u8);
  rlimit usual{};
  getrlimit(RLIMIT_AS, &usual);
  const rlimit tight{std::stoul(read_file("/proc/self/statm")) * getpagesize() + kBytes,
                     usual.rlim_max};
  if (process_index() == 1) setrlimit(RLIMIT_AS, &tight);
  EXPECT_TRUE(throws([&] { f(x); }, "out of memory"));
  setrlimit(RLIMIT_AS, &usual);
  expect_job_to_work();
}

}  // namespace
}  // namespace weft::testing
