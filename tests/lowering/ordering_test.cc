// Sorts and selections on a CPU: which one a program gets, and that each way gives the order of the
// evaluator's stable sort.
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "tests/lowering/program_case.h"
#include "weft/ir/eval/evaluate.h"
#include "weft/ir/selection.h"
#include "weft/runtime/calls.h"
#include "weft/runtime/cpu/sorting_network.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

enum class Data : std::uint8_t { kAnyBits, kRising, kEqual, kSpecial, kClusters };

/// The bits of element `i`, for a dtype of `width` bits.
std::uint64_t bits_of(Data kind, DType dtype, std::uint64_t i) {
  const int width = 8 * itemsize(dtype);
  const std::uint64_t noise = (i * i + 1) * 0x9e3779b97f4a7c15,
                      sign = std::uint64_t{1} << (width - 1);
  const std::uint64_t infinity = ir::Scalar::of(double{INFINITY}).astype(dtype).bits;
  const std::uint64_t special[] = {0, 1, infinity, infinity + 1, sign - 1, sign / 2};
  switch (kind) {
    case Data::kAnyBits:
      return noise >> (64 - width);
    case Data::kRising:
      return sign / 2 + i / 2;
    case Data::kEqual:
      return sign / 2;
    case Data::kSpecial:
      return special[(noise >> 40) % 6] ^ (noise >> 63 != 0 ? sign : 0);
    default:
      return (noise >> 62) * (sign / 4) + (noise >> 30) % 61;
  }
}

void check(DType dtype, const Shape& shape, const std::vector<ir::Selection>& selections) {
  const ir::Type type{dtype, shape};
  const std::int64_t length = shape.back(), rows = type.size() / length;
  for (const Data kind :
       {Data::kAnyBits, Data::kRising, Data::kEqual, Data::kSpecial, Data::kClusters}) {
    std::vector<char> bytes(type.bytes());
    for (std::int64_t i = 0; i < type.size(); ++i) {
      const std::uint64_t bits = bits_of(kind, dtype, i) & (dtype == bool_ ? 1 : ~std::uint64_t{0});
      std::memcpy(&bytes[i * itemsize(dtype)], &bits, itemsize(dtype));
    }
    const ir::View elements{type, bytes.data()};
    for (const bool descending : {false, true}) {
      std::vector<std::int32_t> order(type.size());
      const ir::View whole{{i32, shape}, order.data()};
      ir::evaluate(ir::kArgsort({descending}), {&elements, 1}, {&whole, 1});
      for (ir::Selection selection : selections) {
        selection.descending = descending;
        std::vector<std::int32_t> actual(rows * selection.count), expected;
        for (std::int64_t row = 0; row < rows; ++row) {
          const auto first = order.begin() + row * length + selection.start;
          expected.insert(expected.end(), first, first + selection.count);
        }
        const ir::View part{{i32, {rows, selection.count}}, actual.data()};
        runtime::run_on_host(ir::kArgselect(selection), {&elements, 1}, {&part, 1});
        EXPECT_TRUE(actual == expected) << type << " of kind " << static_cast<int>(kind)
                                        << (descending ? ", descending: " : ": ") << selection.count
                                        << " from " << selection.start;
      }
    }
  }
}

/// At both ends on both sides of each size of block, in the middle, and all.
std::vector<ir::Selection> parts_of(std::int64_t length) {
  std::vector<ir::Selection> parts = {{.start = length / 2, .count = 1},
                                      {.start = length / 3, .count = length / 3},
                                      {.start = 1, .count = length > 2 ? 2 : 0}};
  for (const std::int64_t count :
       {std::int64_t{1}, length / 512, length / 512 + 1, length / 32, length / 32 + 1, length}) {
    parts.push_back({.start = 0, .count = count});
    parts.push_back({.start = length - count, .count = count});
  }
  return parts;
}

TEST(Selection, EqualsThatPartOfAStableSortInEachDtype) {
  for (const DType dtype : {bool_, i8, u8, i16, u16, i32, u32, i64, u64, f16, bf16, f32, f64}) {
    for (const Shape& shape : {Shape{2, 2500}, Shape{19, 37}})
      check(dtype, shape, parts_of(shape[1]));
  }
}

TEST(Selection, EqualsThatPartOfAStableSortAtEachLength) {
  constexpr std::int64_t kLongest = runtime::SortingNetwork::kMaxLength;
  for (const DType dtype : {f32, f64}) {
    for (const Shape& shape :
         {Shape{16, 1}, Shape{16, 2}, Shape{15, 24}, Shape{3, 25}, Shape{70, 127}, Shape{17, 128},
          Shape{16, kLongest}, Shape{16, kLongest + 1}, Shape{1, 140'001}}) {
      check(dtype, shape, parts_of(shape[1]));
    }
  }
}

TEST(Selection, TakesSubnormalsForZeroWhereTheEvaluatorDoes) {
  const float tiny = std::numeric_limits<float>::denorm_min();
  EXPECT_GIVES(argsort(array({tiny, 0.F, -tiny})), array({0, 1, 2}));
  EXPECT_GIVES(argsort(array({5e-324, 0.0, -5e-324}, f64)), array({2, 1, 0}));
}

/// With ties, and a NaN and an infinity.
Array rough(const Shape& shape) {
  const Array x = round(40 * data(shape));
  return where(x == 7, NAN, where(x == -9, INFINITY, x));
}

void expect_selects(const std::function<Array(const Array&)>& f, const Shape& shape,
                    const std::string& part) {
  const Case test([&](Inputs x) { return Arrays{f(x[0])}; }, {rough(shape)});
  EXPECT_THAT(test.listing().loops, HasSubstr(part));
  EXPECT_THAT(test.listing().loops, Not(HasSubstr("argsort")));
  EXPECT_TRUE(test.matches_evaluator(std::nullopt)) << part;
}

TEST(UsedRanks, AreSelectedHoweverTheyAreSpelled) {
  expect_selects([](Array x) { return top_k(x, 5).first; }, {3, 700}, "start=0 count=5");
  expect_selects([](Array x) { return argsort(x)[slice(4)]; }, {700}, "start=0 count=4");
  expect_selects([](Array x) { return sort(x)[slice(-3, none)]; }, {700}, "start=697 count=3");
  expect_selects([](Array x) { return flip(argsort(x))[slice(6)]; }, {700}, "start=694 count=6");
  expect_selects([](Array x) { return sort(x)[349] + sort(x)[350]; }, {700}, "start=349 count=2");
  expect_selects([](Array x) { return sort(x, {.axis = 0})[20]; }, {41, 30}, "start=20 count=1");
  expect_selects([](Array x) { return (2 * sort(x))[{slice(), slice(1, 9, 3)}]; }, {4, 90},
                 "start=1 count=7");
}

TEST(UsedRanks, AreSelectedUnderVmapGradAndScan) {
  const auto least = [](Array x) { return sum(sort(x)[slice(3)] * array({1.F, 2.F, 4.F})); };
  expect_selects([&](Array x) { return vmap(least)(x); }, {5, 200}, "start=0 count=3");
  expect_selects([&](Array x) { return grad(least)(x); }, {200}, "start=0 count=3");
  expect_selects([&](Array x) { return vmap(grad(least))(x); }, {5, 200}, "start=0 count=3");
  const auto median = [](Array x) { return sort(x)[99] * sort(x)[100]; };
  expect_selects([&](Array x) { return vmap(grad(median))(x); }, {5, 200}, "start=99 count=2");
  const auto step = [&](Array total, Array row) { return std::pair(total + least(row), total); };
  expect_selects([&](Array x) { return scan(step, zeros({}), x).first; }, {5, 200},
                 "start=0 count=3");
}

TEST(UsedRanks, LeaveASortWhoseRowsAreUsedAtBothEnds) {
  const Case test([](Inputs x) { return Arrays{sort(x[0])[0], sort(x[0])[-1]}; }, {rough({300})});
  EXPECT_THAT(test.listing().loops, HasSubstr("argsort"));
  EXPECT_TRUE(test.matches_evaluator(std::nullopt));
}

}  // namespace
}  // namespace weft::testing
