// The type rules and the reference evaluator, against mathematics and plain loops. Small arrays run
// on the evaluator, so binding a primitive tests it.
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <vector>

#include <gtest/gtest.h>

#include "tests/support/expect.h"
#include "weft/ir/half.h"
#include "weft/ir/primitives/special.h"
#include "weft/weft.h"

namespace weft::ir {
namespace {

using detail::bind_one;
using testing::equals;
using testing::throws;

constexpr float kInf = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr std::int64_t kLeast = std::numeric_limits<std::int64_t>::min();

Array count_up(const Shape& shape, DType dtype = i32) {
  return arange(Type{dtype, shape}.size(), dtype).reshape(shape);
}

::testing::AssertionResult rejects(const Op& op, const std::vector<Type>& operands,
                                   std::string_view text) {
  return throws([&] { op.result_types(operands); }, text);
}

TEST(Half, EveryValueSurvivesTheRoundTrip) {
  for (std::uint64_t bits = 0; bits < 1 << 16; ++bits) {
    for (const DType dtype : {f16, bf16}) {
      const Scalar half{dtype, bits};
      if (!std::isnan(half.as<float>())) ASSERT_EQ(half.astype(f32).astype(dtype).bits, bits);
    }
  }
}

TEST(Half, RoundsToNearestWithTiesToEven) {
  for (std::uint16_t bits = 0; bits < 0x7bff; ++bits) {
    const float middle = (Scalar{f16, bits}.as<float>() + Scalar{f16, bits + 1U}.as<float>()) / 2;
    ASSERT_EQ(Float16(std::nextafter(middle, 0.F)).bits, bits);
    ASSERT_EQ(Float16(middle).bits, bits + bits % 2);
    ASSERT_EQ(Float16(std::nextafter(middle, kInf)).bits, bits + 1);
  }
  EXPECT_EQ((Scalar{f16, 1}.as<double>()), 0x1p-24);
  EXPECT_EQ(static_cast<float>(Float16(65519.F)), 65504.F);
  EXPECT_EQ(static_cast<float>(Float16(-65520.F)), -kInf);
  EXPECT_EQ(static_cast<float>(BFloat16(1.01171875F)), 1.015625F);
  EXPECT_TRUE(std::isnan(static_cast<float>(BFloat16(std::bit_cast<float>(0x7f80'0001)))));
}

TEST(Convert, SaturatesFloatsAndWrapsIntegers) {
  EXPECT_EQ(Scalar::of(1e30).as<std::int64_t>(), std::numeric_limits<std::int64_t>::max());
  EXPECT_EQ(Scalar::of(-1e30).as<std::int64_t>(), kLeast);
  EXPECT_EQ(Scalar::of(0x1p64).as<std::uint64_t>(), ~std::uint64_t{0});
  EXPECT_EQ(Scalar::of(-1.9).as<int>(), -1);
  EXPECT_EQ(Scalar::of(kNan).as<std::uint8_t>(), 0);
  EXPECT_EQ(Scalar::of(300).as<std::uint8_t>(), 44);
  EXPECT_TRUE(Scalar::of(256).as<bool>());
  // Through double, this would round twice and end on the even neighbour below.
  EXPECT_EQ(Scalar::of((std::int64_t{1} << 60) + (std::int64_t{1} << 36) + 1).as<float>(),
            0x1p60F + 0x1p37F);
}

TEST(Elementwise, IntegerDivisionNeverTraps) {
  const Array a = array({kLeast, 7, -7}, i64), b = array({-1, 0, 2}, i64);
  EXPECT_TRUE(equals(bind_one(kDiv, {a, b}), array({kLeast, -1, -3}, i64)));
  EXPECT_TRUE(equals(bind_one(kRem, {a, b}), array({0, 7, -1}, i64)));
  EXPECT_TRUE(
      equals(bind_one(kDiv, {array({7, 7}, u8), array({0, 255}, u8)}), array({255, 0}, u8)));
}

TEST(Elementwise, ShiftsReadTheCountAsUnsigned) {
  const Array counts = array({1, 7, 8, 64, -1}, i8);
  EXPECT_TRUE(
      equals(bind_one(kShiftLeft, {array({1}, i8), counts}), array({2, -128, 0, 0, 0}, i8)));
  EXPECT_TRUE(
      equals(bind_one(kShiftRight, {array({-8}, i8), counts}), array({-4, -1, -1, -1, -1}, i8)));
  EXPECT_TRUE(equals(bind_one(kShiftRight, {array({~0UL}, u64), array({63, 64}, u64)}),
                     array({1, 0}, u64)));
}

TEST(Elementwise, KeepsNanAndSignedZero) {
  const Array a = array({-0.F, 0.F, kNan, 1.F}), b = array({0.F, -0.F, 1.F, kNan});
  EXPECT_TRUE(equals(bind_one(kMax, {a, b}), array({0.F, 0.F, kNan, kNan})));
  EXPECT_TRUE(equals(bind_one(kMin, {a, b}), array({-0.F, -0.F, kNan, kNan})));
  EXPECT_TRUE(equals(bind_one(kSign, {a}), a));
  EXPECT_TRUE(equals(bind_one(kNeg, {a}), array({0.F, -0.F, kNan, -1.F})));
}

TEST(Elementwise, F32ArithmeticFlushesSubnormalsAndMovementDoesNot) {
  const Array tiny = array({1e-40F});
  EXPECT_EQ(bind_one(kLog, {tiny}).item<float>(), -kInf);
  EXPECT_EQ(bind_one(kExp, {array({-100.F})}).item<float>(), 0);
  EXPECT_EQ(bind_one(kSelect, {array({true}), tiny, tiny}).item<float>(), 1e-40F);
}

TEST(Elementwise, F64ArithmeticKeepsSubnormals) {
  EXPECT_EQ(bind_one(kLog, {array({1e-310})}).item<double>(), std::log(1e-310));
  EXPECT_EQ(bind_one(kExp, {array({-720.0})}).item<double>(), std::exp(-720.0));
}

TEST(Elementwise, BroadcastsAcrossBlocks) {
  const std::vector<int> sums =
      bind_one(kSub, {count_up({5, 1, 7}), count_up({11, 1})}).to_vector<int>();
  ASSERT_EQ(sums.size(), 5 * 11 * 7);
  for (int i = 0; i < 5 * 11 * 7; ++i) ASSERT_EQ(sums[i], i / 77 * 7 + i % 7 - i / 7 % 11);
}

TEST(Elementwise, ThreefryMatchesThePublishedVector) {
  const Array zero = zeros({}, u32);
  EXPECT_EQ(bind_one(kThreefry, {zero, zero, zero, zero}).item<std::uint64_t>(),
            0x6b20'0159'99ba'4efe);
}

TEST(Special, ErfinvInvertsErfToTheLastPlace) {
  for (const double x : {1e-300, 1e-9, 0.1, 0.49, 0.5, 0.9, 1 - 1e-9, 1 - 0x1p-53}) {
    const long double below = std::nextafter(erfinv(x), 0), above = std::nextafter(erfinv(x), 9);
    EXPECT_TRUE(x < 0.5 ? std::erf(below) < x && x < std::erf(above)
                        : std::erfc(above) < 1 - x && 1 - x < std::erfc(below))
        << x;
    EXPECT_EQ(erfinv(-x), -erfinv(x));
  }
  EXPECT_EQ(erfinv(-1), -kInf);
  EXPECT_TRUE(std::isnan(erfinv(1.5)));
}

TEST(Special, PolygammaMatchesClosedForms) {
  using std::numbers::egamma, std::numbers::ln2, std::numbers::pi;
  constexpr double kZeta3 = 1.2020569031595942;
  EXPECT_DOUBLE_EQ(polygamma(0, 1), -egamma);
  EXPECT_DOUBLE_EQ(polygamma(0, 0.25), -egamma - pi / 2 - 3 * ln2);
  EXPECT_DOUBLE_EQ(polygamma(0, -0.75), -egamma - pi / 2 - 3 * ln2 + 4.0 / 3);
  EXPECT_DOUBLE_EQ(polygamma(0, 1e300), std::log(1e300));
  EXPECT_DOUBLE_EQ(polygamma(1, 1), pi * pi / 6);
  EXPECT_DOUBLE_EQ(polygamma(1, -0.5), pi * pi / 2 + 4);
  EXPECT_DOUBLE_EQ(polygamma(2, 0.5), -14 * kZeta3);
  EXPECT_DOUBLE_EQ(polygamma(2, -0.75), -2 * pi * pi * pi - 56 * kZeta3 + 128.0 / 27);
  EXPECT_DOUBLE_EQ(polygamma(3, 1), pi * pi * pi * pi / 15);
  EXPECT_EQ(polygamma(1, -2), kInf);
  EXPECT_TRUE(std::isnan(polygamma(0, 0)));
}

TEST(Shape, MovesElements) {
  const Array x = count_up({2, 3});
  EXPECT_TRUE(equals(bind_one(kTranspose({{1, 0}}), {x}), array({{0, 3}, {1, 4}, {2, 5}})));
  EXPECT_TRUE(equals(bind_one(kSlice({{1, 2}, {-1, -2}, {2, 2}}), {x}), array({{5, 3}, {2, 0}})));
  EXPECT_TRUE(equals(bind_one(kPad({{0, 1}, {1, 0}, {0, 1}}), {x, Array(9)}),
                     array({{9, 0, 9, 1, 9, 2}, {9, 3, 9, 4, 9, 5}, {9, 9, 9, 9, 9, 9}})));
  EXPECT_TRUE(equals(bind_one(kPad({1, 1, 5}), {count_up({0}), Array(9)}), array({9, 9})));
  EXPECT_TRUE(equals(bind_one(kConcatenate({1}), {x, count_up({2, 0}), count_up({2, 1})}),
                     array({{0, 1, 2, 0}, {3, 4, 5, 1}})));
  EXPECT_TRUE(equals(bind_one(kIota({f16, {2, 2}, 0}), {}), array({{0, 0}, {1, 1}}, f16)));
}

TEST(Shape, TransposesSevenAxes) {
  const std::vector<int> reversed = count_up(Dims::filled(7, 2)).T().to_vector<int>();
  for (int i = 0; i < 128; ++i) {
    for (int bit = 0; bit < 7; ++bit) ASSERT_EQ(reversed[i] >> bit & 1, i >> (6 - bit) & 1);
  }
}

TEST(Reduce, SumsEverySetOfAxesAsALoopDoes) {
  const Shape shape{2, 3, 300};
  for (int mask = 0; mask < 8; ++mask) {
    Dims axes;
    Shape kept = shape;
    for (int axis = 0; axis < 3; ++axis) {
      if ((mask >> axis & 1) == 0) continue;
      axes.push_back(axis);
      kept[axis] = 1;
    }
    std::vector<int> expected(Type{i32, kept}.size());
    for (int i = 0; i < 1800; ++i) {
      expected[(i / 900 % kept[0] * kept[1] + i / 300 % kept[1]) * kept[2] + i % kept[2]] += i;
    }
    EXPECT_EQ(bind_one(kReduceSum({axes}), {count_up(shape)}).to_vector<int>(), expected) << axes;
  }
}

TEST(Reduce, KeepsSmallTermsAndInfinities) {
  EXPECT_EQ(bind_one(kReduceSum({0}), {array({1e100, 1.0, -1e100})}).item<double>(), 1);
  EXPECT_EQ(bind_one(kReduceSum({0}), {array({1.F, kInf, 1.F})}).item<float>(), kInf);
}

TEST(Reduce, NothingGivesTheIdentity) {
  EXPECT_EQ(bind_one(kReduceProd({0}), {zeros({0})}).item<float>(), 1);
  EXPECT_EQ(bind_one(kReduceMax({0}), {zeros({0}, i8)}).item<int>(), -128);
  EXPECT_EQ(bind_one(kReduceMin({0}), {zeros({0}, bf16)}).item<float>(), kInf);
  EXPECT_FALSE(bind_one(kReduceMax({0}), {zeros({0}, bool_)}).item<bool>());
}

TEST(Reduce, AccumulatesAlongAnAxis) {
  const Array x = count_up({2, 3});
  EXPECT_TRUE(equals(bind_one(kCumSum({0}), {x}), array({{0, 1, 2}, {3, 5, 7}})));
  EXPECT_TRUE(equals(bind_one(kCumProd({1, true}), {x}), array({{0, 2, 2}, {60, 20, 5}})));
}

TEST(Index, GatherClampsOrDrops) {
  const Array x = count_up({2, 4}), starts = array({-1, 1, 3});
  EXPECT_TRUE(equals(bind_one(kGather({1, {2, 2}, true}), {x, starts}),
                     array({{{0, 1}, {4, 5}}, {{1, 2}, {5, 6}}, {{2, 3}, {6, 7}}})));
  EXPECT_TRUE(equals(bind_one(kGather({1, {2, 1}, false}), {x, starts}),
                     array({0, 0, 1, 5, 3, 7}, {3, 2, 1})));
  EXPECT_TRUE(equals(bind_one(kGather({{1, 0}, {1, 1}, true}),
                              {x, array({0UL, ~0UL}, u64), array({0, 1}, {2, 1})}),
                     array({0, 3, 4, 7}, {2, 2, 1, 1})));
}

TEST(Index, ScatterAppliesOverlappingWindowsInOrder) {
  const Array x = ones({3}, i32), updates = array({{2, 3}, {4, 5}, {6, 7}}), at = array({0, 1, 2});
  EXPECT_TRUE(equals(bind_one(kScatterSet({0, 2, false}), {x, updates, at}), array({2, 4, 5})));
  EXPECT_TRUE(equals(bind_one(kScatterAdd({0, 2, true}), {x, updates, at}), array({3, 14, 13})));
  EXPECT_TRUE(equals(bind_one(kScatterMul({0, 2, false}), {x, updates, at}), array({2, 12, 5})));
}

TEST(Dot, MatchesALoopWithPermutedLabels) {
  const std::vector<int> result =
      bind_one(kDot({{7, 1, 2}, {2, 3, 1}, {3, 2, 7}}), {count_up({2, 3, 4}), count_up({4, 5, 3})})
          .to_vector<int>();
  for (int i = 0; i < 5 * 4 * 2; ++i) {
    const int column = i / 8, batch = i / 2 % 4, row = i % 2;
    int expected = 0;
    for (int k = 0; k < 3; ++k)
      expected += (row * 12 + k * 4 + batch) * (batch * 15 + column * 3 + k);
    EXPECT_EQ(result[i], expected);
  }
}

TEST(Window, ConvolutionMatchesALoopAndItsTransposesAreAdjoint) {
  const Conv conv{{1, 4, 5, 2}, {2, 3, 1, 4}, {2, 1}, {1, 0}, {0, 2}, {1, 2}, 2};
  ASSERT_EQ(conv.output(), (Shape{1, 2, 3, 4}));
  const Array x = count_up(conv.input, f64), w = count_up(conv.kernel, f64);
  const Array y = bind_one(kConv(conv), {x, w}), dy = count_up(conv.output(), f64);
  std::vector<double> expected(24);
  for (int i = 0; i < 24; ++i) {
    for (int tap = 0; tap < 6; ++tap) {
      const int row = i / 12 * 2 - 1 + tap / 3, column = i / 4 % 3 + tap % 3 * 2, out = i % 4;
      const int input = (row * 5 + column) * 2 + out / 2;
      if (row >= 0 && column < 5) expected[i] += input * (tap * 4 + out);
    }
  }
  EXPECT_EQ(y.to_vector<double>(), expected);
  EXPECT_TRUE(equals(sum(x * bind_one(kConvInput(conv), {dy, w})), sum(y * dy)));
  EXPECT_TRUE(equals(sum(w * bind_one(kConvKernel(conv), {x, dy})), sum(y * dy)));
}

TEST(Host, ArgsortIsStableForShortAndLongRows) {
  EXPECT_TRUE(equals(bind_one(kArgsort({}), {array({kNan, 0.F, -0.F, kInf, -1.F, -kNan})}),
                     array({4, 1, 2, 3, 0, 5})));
  std::vector<float> values(1000);
  for (int i = 0; i < 1000; ++i) values[i] = static_cast<float>(i * 7919 % 301 - 150) / 7;
  const std::vector<int> order = bind_one(kArgsort({true}), {array(values)}).to_vector<int>();
  for (int i = 1; i < 1000; ++i) {
    ASSERT_LT(std::pair(-values[order[i - 1]], order[i - 1]),
              std::pair(-values[order[i]], order[i]));
  }
}

TEST(Types, RejectOperandsThatDoNotFit) {
  const Type vector{f32, {3}}, matrix{f32, {2, 3}}, index{i32, {}};
  EXPECT_TRUE(rejects(kAdd, {vector}, "takes 2 operands"));
  EXPECT_TRUE(rejects(kAdd, {vector, index}, "f32[3] and i32[]"));
  EXPECT_TRUE(rejects(kAdd, {matrix, {f32, {2}}}, "cannot broadcast (f32[2,3], f32[2])"));
  EXPECT_TRUE(rejects(kSin, {index}, "takes floats"));
  EXPECT_TRUE(rejects(kBitcast({f64}), {vector}, "one width"));
  EXPECT_TRUE(rejects(kReshape, {vector}, "needs its parameters"));
  EXPECT_TRUE(rejects(kReshape({{-1, -3}}), {vector}, "negative"));
  EXPECT_TRUE(rejects(kBroadcast({{1L << 40, 1L << 40, 3}}), {vector}, "too large"));
  EXPECT_TRUE(rejects(kPad({0, 0, 1L << 62}), {vector, {f32, {}}}, "too large"));
  EXPECT_TRUE(rejects(kTranspose({{0, 0}}), {matrix}, "repeated"));
  EXPECT_TRUE(rejects(kSlice({1, 2, 2}), {vector}, "from 1 to 3 leaves axis 0"));
  EXPECT_TRUE(rejects(kReduceSum({{1, 0}}), {matrix}, "ascending"));
  EXPECT_TRUE(rejects(kGather({0, 4, true}), {vector, index}, "does not fit"));
  EXPECT_TRUE(rejects(kScatterAdd({0, 2, true}), {vector, vector, index}, "must be f32[2]"));
  EXPECT_TRUE(rejects(kDot({{0, 1}, {1, 2}, {0, 2}}), {matrix, matrix}, "3 != 2"));
  EXPECT_TRUE(rejects(kPsum({{"i"}, {{0, 1}, {1, 2}}, 2}), {vector}, "each participant once"));
  EXPECT_TRUE(
      rejects(kPpermute({{"i"}, {{0, 2}, {1, 2}}, 3}), {vector}, "destination 2 is repeated"));
}

}  // namespace
}  // namespace weft::ir
