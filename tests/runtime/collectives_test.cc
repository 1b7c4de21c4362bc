// Collectives through shared memory, as compiled code calls them.
#include <cmath>
#include <cstdint>
#include <vector>

#include <gtest/gtest.h>

#include "tests/runtime/ranks.h"

namespace weft::runtime {
namespace {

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
