// A dtype that Weft chooses loses nothing, and f64 keeps its subnormals.

#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "tests/support/expect.h"

namespace weft::testing {
namespace {

constexpr int kLargeInt = 2'000'000'000;

TEST(Totals, OfIntegersHave64Bits) {
  EXPECT_GIVES(sum(full({60000, 784}, 100, u8)), array(4'704'000'000, i64));
  const Array large = array({kLargeInt, kLargeInt}), bytes = array({200, 200}, u8);
  EXPECT_GIVES(sum(large), array(4'000'000'000, i64));
  EXPECT_GIVES(prod(large), array(4'000'000'000'000'000'000, i64));
  EXPECT_GIVES(trace(diag(large)), array(4'000'000'000, i64));
  EXPECT_GIVES(cumsum(bytes), array({200, 400}, i64));
  EXPECT_GIVES(cumprod(bytes), array({200, 40'000}, i64));
  EXPECT_GIVES(segment_sum(bytes, array({0, 0}), 1), array({400}, i64));
}

TEST(Totals, ACountOfBoolsFitsAnI32Carry) {
  const Array flags = array({true, false, true});
  const auto add_count = [&](const Array&, const Array& count) { return count + sum(flags); };
  EXPECT_GIVES(fori_loop(0, 3, add_count, array(0)), array(6));
}

TEST(Totals, LeaveAProgramInItsOwnFloatDType) {
  const Array counts = array({1, 3}), labels = array({0, 1});
  for (const DType dtype : {bf16, f32}) {
    const Array x = array({2, 4}, dtype);
    EXPECT_GIVES(x * (counts / sum(counts)), array({0.5, 3}, dtype));
    EXPECT_GIVES(x / sqrt(sum(counts)), array({1, 2}, dtype));
    EXPECT_GIVES(x * mean(cumsum(counts)), array({5, 10}, dtype));
    EXPECT_GIVES(x * (segment_sum(counts, labels, 2) / 4), array({0.5, 3}, dtype));
    const auto halve = [&](Array, Array y) { return y * rsqrt(sum(counts)); };
    EXPECT_GIVES(fori_loop(0, 2, halve, x), array({0.5, 1}, dtype));
  }
  EXPECT_GIVES(arange(9)[cumsum(counts.astype(u32)) + labels], array({1, 5}));
}

TEST(Totals, ElementwiseArithmeticStillWraps) {
  EXPECT_GIVES(array({200}, u8) + array({100}, u8), array({44}, u8));
}

TEST(Totals, TheVarianceOfLargeIntegersSeesTheirDifferences) {
  EXPECT_GIVES(var(array({kLargeInt, kLargeInt + 2})), array(1.f));
}

TEST(Timestamps, Of64BitsMeetABareFloatInF64) {
  const Array milliseconds = array({1'700'000'000'123L});
  EXPECT_GIVES(milliseconds > 1'700'000'000'000.0, array({true}));
  EXPECT_GIVES(milliseconds * 1e-3, array({1'700'000'000'123 * 1e-3}));
  EXPECT_GIVES(milliseconds - 1.7e12, array({123.0}));
}

TEST(Timestamps, Of32BitsAreNotRoundedBeforeDigitsCancel) {
  const Array seconds = array({1'700'000'001});
  EXPECT_GIVES(seconds > 1.7e9, array({true}));
  EXPECT_GIVES(seconds == 1.7e9, array({false}));
  EXPECT_GIVES(seconds - 1.7e9, array({1.f}));
  EXPECT_GIVES(seconds % 60.0, array({static_cast<float>(1'700'000'001 % 60)}));
  EXPECT_GIVES(searchsorted(array({1'700'000'000, 1'700'000'002}), 1.700000001e9), array(1));
  EXPECT_TRUE(equals(jit(greater)(seconds, 1.7e9), array({true})));
}

TEST(Reading, AValueBeyondTheTypeThrows) {
  const Array large = array({3'000'000'000L});
  EXPECT_ERROR(large.item<int>(), "3000000000 does not fit in i32");
  EXPECT_ERROR(large.to_vector<int>(), "does not fit in i32");
  EXPECT_ERROR(array(-1).item<std::size_t>(), "does not fit in u64");
  EXPECT_ERROR(array(NAN).item<int>(), "does not fit in i32");
  EXPECT_EQ(large.item<std::uint32_t>(), 3'000'000'000U);
  EXPECT_EQ(array(2.75).item<int>(), 2);
  EXPECT_EQ(array(1e300).item<float>(), INFINITY);
}

TEST(TracedNumbers, CompareByValue) {
  const Array bytes = array({200}, u8);
  EXPECT_TRUE(equals(jit(less)(bytes, 256), array({true})));
  EXPECT_TRUE(equals(jit(equal)(bytes, 456), array({false})));
  EXPECT_TRUE(equals(jit(greater)(bytes, -1), array({true})));
}

TEST(TracedNumbers, ThatDoNotFitThrowWhenTheCodeRuns) {
  const Array bytes = array({200}, u8);
  const auto plus = jit(add);
  EXPECT_TRUE(equals(plus(bytes, 55), array({255}, u8)));
  const auto throws_for = [](const auto& call) {
    return throws([&] { block_until_ready(call()); }, "does not fit");
  };
  EXPECT_TRUE(throws_for([&] { return plus(bytes, 256); }));
  EXPECT_TRUE(throws_for([&] { return plus(bytes, -1); }));
  EXPECT_TRUE(throws_for([&] { return plus(array({1}), 3'000'000'000L); }));
  EXPECT_TRUE(
      throws_for([&] { return jit([&](const Array& k) { return bytes.at(0).set(k); })(256); }));
  EXPECT_TRUE(
      throws_for([&] { return fori_loop(0, 300, [](Array i, Array x) { return x ^ i; }, bytes); }));
}

TEST(Infinities, OfADefaultF32MayBeFiniteInF64) {
  EXPECT_GIVES(ones({}, f64) * nan_to_num(full({}, 1e100)), array(1e100, f64));
}

TEST(MixedLists, KeepTheirIntegers) {
  EXPECT_TRUE(equals(array({0.5f, 16'777'217}), array({0.5, 16'777'217.0})));
}

TEST(Subnormals, SurviveInF64) {
  const auto round_trip = [](const Array& x) { return log(exp(x)); };
  // exp(-715) has only 42 bits left.
  EXPECT_TRUE(gives(round_trip, {array(-715.0)}, array(-715.0), kClose64));
  EXPECT_GIVES(round_trip(-715.0), array(-715.0), kClose64);
  EXPECT_GIVES(array(1e-310) > 0, array(true));

  const auto between_f32 = [](const Array& x) { return (exp(x.astype(f64)) * 1e300).astype(f32); };
  EXPECT_TRUE(gives(between_f32, {array(-715.f)}, array(std::exp(-715.0) * 1e300, f32),
                    Tolerance{.atol = 0}));

  // These are split over threads, or go to a library.
  const Array tiny = full({512, 512}, 1e-310, f64);
  EXPECT_GIVES(tiny * 2, full({512, 512}, 2 * 1e-310, f64));
  EXPECT_GIVES(matmul(tiny, eye(512, f64)), tiny);
}

TEST(Subnormals, SurviveInF64OnEachDevice) {
  const auto doubled = pmap([](const Array& x) { return psum(2 * x, "i"); }, {.axis_name = "i"});
  EXPECT_TRUE(equals(doubled(array({1e-310})), array({2 * 1e-310})));
}

TEST(Subnormals, AreStillFlushedInF32BesideABareDouble) {
  if (Device().platform() != "cpu") GTEST_SKIP() << "a GPU keeps subnormals";
  EXPECT_TRUE(equals(jit(multiply)(array({1e-30f}), 1e-10), array({0.f})));
}

}  // namespace
}  // namespace weft::testing
