// Devices, buffers, the C interface, launches and collectives.
#include <atomic>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

#include "tests/support/expect.h"
#include "weft/ir/evaluate.h"
#include "weft/ir/primitives.h"
#include "weft/runtime/abi.h"
#include "weft/runtime/buffer.h"
#include "weft/runtime/cpu/collectives.h"
#include "weft/runtime/cpu/launch.h"
#include "weft/runtime/cpu/threads.h"
#include "weft/runtime/device.h"

namespace weft::runtime {
namespace {

using testing::throws;

/// Runs a prepared collective on one rank, with the values converted to and from its dtype.
std::vector<double> exchange(Context& context, const ir::Op& op, const ir::Type& type,
                             std::vector<double> values, bool in_place = false) {
  const ir::Type result_type = op.result_types({&type, 1})[0];
  const auto operand = Buffer::allocate(type.bytes());
  const auto result = in_place ? operand : Buffer::allocate(result_type.bytes());
  ir::convert_elements({{f64, type.shape}, values.data()}, {type, operand->data()});
  void* const buffers[] = {operand->data(), result->data()};
  prepare_collective(op, type)(context, buffers);
  values.resize(result_type.size());
  ir::convert_elements({result_type, result->data()}, {{f64, result_type.shape}, values.data()});
  return values;
}

template <class F>
std::vector<double> tabulate(int count, F f) {
  std::vector<double> values(count);
  for (int i = 0; i < count; ++i) values[i] = f(i);
  return values;
}

double total(Context& context, const ir::Collective& collective, double value) {
  return exchange(context, ir::kPsum(collective), {f64, {}}, {value})[0];
}

TEST(Devices, CanBeCounted) {
  set_cpu_device_count(3);
  ASSERT_EQ(devices("cpu").size(), 3);
  EXPECT_EQ(format_as(devices()[2]), "cpu:2");
  EXPECT_ERROR(set_cpu_device_count(0), "from 1 to");
  EXPECT_ERROR(devices("abacus"), "\"abacus\"");
  EXPECT_EQ(device_count(), 3);
}

TEST(Buffer, IsAlignedAndDistinctAtEverySize) {
  std::vector<std::shared_ptr<Buffer>> buffers;
  for (const int bytes : {0, 1, 64, 65, 256, 257, 896, 897, 1024, 1025, 100'000, 5'000'000}) {
    buffers.push_back(Buffer::allocate(bytes));
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(buffers.back()->data()) % 64, 0);
    std::memset(buffers.back()->data(), bytes % 251, bytes);
  }
  for (const auto& buffer : buffers) {
    const std::vector<char> expected(buffer->bytes(), static_cast<char>(buffer->bytes() % 251));
    EXPECT_TRUE(std::equal(expected.begin(), expected.end(), static_cast<char*>(buffer->data())));
  }
}

TEST(Buffer, ReusesFreedBlocksAndReportsFailure) {
  const std::int64_t before = allocation_count();
  const void* first = Buffer::allocate(1'000'000)->data();
  EXPECT_EQ(Buffer::allocate(999'000)->data(), first);
  EXPECT_EQ(allocation_count(), before + 2);
  EXPECT_TRUE(throws([] { Buffer::allocate(std::int64_t{1} << 58); }, "cannot allocate"));
  EXPECT_TRUE(throws([] { Buffer::allocate(-1); }, "cannot allocate"));
}

TEST(Abi, ParallelForDoesEachUnitOnceWithSubnormalsFlushed) {
  const TeamScope team(3);
  for (const int units : {0, 1, 2, 100}) {
    std::vector<float> values(units, 1e-40F);
    void* const buffers[] = {values.data()};
    const auto kernel = [](void* const* arrays, std::int64_t begin, std::int64_t end) {
      auto* x = static_cast<float*>(arrays[0]);
      for (std::int64_t i = begin; i < end; ++i) x[i] = x[i] * 1e38F + 1;
    };
    weft_parallel_for(kernel, buffers, units);
    EXPECT_EQ(values, std::vector<float>(units, 1));
  }
}

TEST(Abi, CopiesLargeBuffers) {
  const std::vector<double> source = tabulate(100'001, [](int i) { return i; });
  std::vector<double> target(source.size());
  weft_copy(target.data(), source.data(), std::ssize(source) * 8);
  EXPECT_EQ(target, source);
}

TEST(Abi, HostCallKeepsTheErrorWithItsSite) {
  const HostCall call{[](Context&, void* const*) { Buffer::allocate(-1); }, {"matmul", {}}};
  Context context;
  context.calls = {&call, 1};
  ASSERT_EQ(weft_host_call(&context, 0, nullptr), 1);
  EXPECT_TRUE(throws([&] { std::rethrow_exception(context.error); }, "matmul: cannot allocate"));
}

TEST(Launch, SharesTheCoresAndRestoresTheCallersTeam) {
  const TeamScope team(core_count());
  const std::thread::id caller = std::this_thread::get_id();
  for (const int ranks : {1, 2, 7}) {
    std::atomic<int> seen = 0;
    launch(ranks, [&](Context& context) {
      seen += 1 << context.rank;
      EXPECT_EQ(std::this_thread::get_id() == caller, context.rank == 0);
      EXPECT_EQ(team_size(), std::max(1, core_count() / ranks));
    });
    EXPECT_EQ(seen, (1 << ranks) - 1);
    EXPECT_EQ(team_size(), core_count());
  }
}

TEST(Launch, AFailureReleasesTheOthersAndWorkGoesOn) {
  for (int failing = 0; failing < 4; ++failing) {
    const auto body = [&](Context& context) {
      for (int step = 0; step < 9; ++step) {
        if (context.rank == failing && step == 3) throw std::domain_error("the first failure");
        exchange(context, ir::kPsum({{}, {}, 4}), {f32, {999}}, std::vector<double>(999));
      }
    };
    EXPECT_THROW(launch(4, body), std::domain_error);
    launch(4, [](Context& context) { EXPECT_EQ(total(context, {{}, {}, 4}, context.rank), 6); });
  }
}

TEST(Launch, ThrowsWhereItWouldOtherwiseHang) {
  const auto nested = [](Context&) { launch(2, [](Context&) {}); };
  const auto one_skips = [](Context& context) {
    if (context.rank != 1) total(context, {{}, {}, 3}, 1);
  };
  const auto sizes_differ = [](Context& context) {
    const int size = 1 + 500 * context.rank;
    exchange(context, ir::kPsum({{}, {}, 2}), {f32, {size}}, std::vector<double>(size));
  };
  EXPECT_TRUE(throws([&] { launch(2, nested); }, "inside another"));
  EXPECT_TRUE(throws([&] { launch(3, one_skips); }, "device 1 did not join"));
  EXPECT_TRUE(throws([&] { launch(2, sizes_differ); }, "did not join"));
}

TEST(Launch, ThreadsTakeTurns) {
  std::vector<std::jthread> callers;
  for (const int ranks : {2, 2, 3}) {
    callers.emplace_back([ranks] {
      for (int i = 0; i < 50; ++i) {
        launch(ranks,
               [&](Context& context) { EXPECT_EQ(total(context, {{}, {}, ranks}, i), ranks * i); });
      }
    });
  }
}

TEST(Collectives, ReduceEveryDTypeAtEverySize) {
  for (const DType dtype : {i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64}) {
    for (const int size : {0, 1, 30, 31, 241, 3001}) {
      launch(3, [&](Context& context) {
        const ir::Collective all{{}, {}, 3};
        const ir::Type type{dtype, {size}};
        const auto from = [&](int scale, int shift) {
          return tabulate(size, [=](int i) { return i % 23 * scale + shift; });
        };
        const std::vector<double> own = from(1, context.rank);
        EXPECT_EQ(exchange(context, ir::kPsum(all), type, own), from(3, 3)) << type;
        EXPECT_EQ(exchange(context, ir::kPmax(all), type, own, true), from(1, 2)) << type;
        EXPECT_EQ(exchange(context, ir::kPmin(all), type, own), from(1, 0)) << type;
      });
    }
  }
}

TEST(Collectives, KeepNanTakeBoolsAndAccumulateHalvesInF32) {
  launch(3, [](Context& context) {
    const ir::Collective all{{}, {}, 3};
    const auto one_has = [&](double special) {
      return tabulate(3, [&](int i) { return i == context.rank ? special : 1; });
    };
    for (const ir::Op& op : {ir::kPmax(all), ir::kPmin(all)}) {
      for (const double x : exchange(context, op, {f32, {3}}, one_has(std::nan(""))))
        EXPECT_TRUE(std::isnan(x));
    }
    EXPECT_EQ(exchange(context, ir::kPmax(all), {bool_, {3}}, one_has(0)), std::vector(3, 1.0));
    EXPECT_EQ(exchange(context, ir::kPmin(all), {bool_, {3}}, one_has(0)), std::vector(3, 0.0));
    EXPECT_EQ(exchange(context, ir::kPsum(all), {bf16, {3}}, one_has(256)), std::vector(3, 258.0));
  });
}

TEST(Collectives, MoveRowsInTheOrderOfTheGroup) {
  const ir::Collective pairs{{}, {{3, 0}, {1, 2}}, 2};
  for (const int n : {1, 500}) {
    launch(4, [&](Context& context) {
      const Dims& group = pairs.groups[context.rank % 3 == 0 ? 0 : 1];
      const int position = group[0] == context.rank ? 0 : 1;
      const auto value = [](std::int64_t rank, int i) {
        return static_cast<double>(rank * 10'000 + i);
      };
      const std::vector<double> own =
          tabulate(2 * n, [&](int i) { return value(context.rank, i); });
      EXPECT_EQ(exchange(context, ir::kAllGather(pairs), {i32, {2, n}}, own),
                tabulate(4 * n, [&](int i) { return value(group[i / (2 * n)], i % (2 * n)); }));
      EXPECT_EQ(exchange(context, ir::kAllToAll(pairs), {i32, {2, n}}, own),
                tabulate(2 * n, [&](int i) { return value(group[i / n], position * n + i % n); }));
      EXPECT_EQ(exchange(context, ir::kPsumScatter(pairs), {i32, {2, n}}, own),
                tabulate(n, [&](int i) { return value(3, 2 * (position * n + i)); }));
    });
  }
}

TEST(Collectives, PermuteSendsZerosToTheRest) {
  const ir::Op op = ir::kPpermute({{}, {{0, 1}, {1, 2}, {3, 3}, {4, 5}, {5, 4}}, 7});
  for (const int n : {1, 500}) {
    launch(7, [&](Context& context) {
      constexpr double kExpected[] = {0, 1, 2, 4, 6, 5, 0};
      EXPECT_EQ(exchange(context, op, {f32, {n}}, std::vector(n, context.rank + 1.0)),
                std::vector(n, kExpected[context.rank]));
    });
  }
}

TEST(Collectives, GroupsMayRunDifferentNumbersOfThem) {
  launch(4, [](Context& context) {
    double value = 1;
    for (int i = 0; i < (context.rank < 2 ? 3 : 10); ++i)
      value = total(context, {{}, {{0, 1}, {2, 3}}, 2}, value);
    EXPECT_EQ(total(context, {{}, {{0, 2}, {1, 3}}, 2}, value), 8 + 1024);
  });
}

}  // namespace
}  // namespace weft::runtime
