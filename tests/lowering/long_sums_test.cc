// Long accumulations, eagerly, compiled and in the reference evaluator. Most terms are one number,
// whose rounding errors all go one way, and whose true sum is a product.
#include <cmath>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <gmock/gmock.h>

#include "tests/lowering/program_case.h"
#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/thresholds.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr Tolerance kFiveDigits{1e-5, 0};
constexpr float kTerm = 0.1F;

bool is_on_cpu() { return Device().platform() == "cpu"; }

/// The simulator is slow, so it gets the smaller of two sizes.
std::int64_t sized(std::int64_t on_cpu, std::int64_t on_gpu) {
  return is_on_cpu() ? on_cpu : on_gpu;
}

Array terms(const Shape& shape) { return full(shape, kTerm); }

/// The true sums of these numbers of terms.
Array sums_of(const std::vector<std::int64_t>& counts, const Shape& shape) {
  std::vector<float> sums;
  sums.reserve(counts.size());
  for (const std::int64_t count : counts) {
    sums.push_back(static_cast<float>(static_cast<double>(count) * kTerm));
  }
  return array(sums, shape);
}

Array sums_of(std::int64_t count, const Shape& shape) {
  return broadcast_to(sums_of(std::vector{count}, {}), shape);
}

AssertionResult gives_everywhere(const ArrayFunction& f, const Arrays& arguments,
                                 const Array& expected, Tolerance tolerance = kFiveDigits) {
  if (AssertionResult result = gives(f, arguments, expected, tolerance); !result) return result;
  return Case([&](Inputs x) { return Arrays{f(x)}; }, arguments).matches_evaluator(tolerance);
}

// Reductions.

TEST(Sums, AlongAnyAxes) {
  const std::int64_t n = sized(1000, 200);
  const std::pair<Shape, Dims> cases[] = {
      {{n * n * 8}, {0}},     {{2, n, n, 4}, {1, 2}},   {{n, 3, 20, 30}, {0, 2, 3}},
      {{n * n, 3}, {0}},      {{16'000, 2}, {0}},       {{n * 100, 37}, {0}},
      {{3, n * 30, 21}, {1}}, {{n, 5, 127}, {0, 2}},    {{n * 20, 2, 3}, {0, 2}},
      {{2, 32'000}, {1}},     {{n * 100, 3, 7}, {0, 1}}};
  for (const auto& [shape, axes] : cases) {
    const Shape kept = ir::drop(shape, axes);
    EXPECT_TRUE(gives_everywhere([&](Array x) { return sum(x, {.axis = axes}); }, {terms(shape)},
                                 sums_of(ir::product(ir::pick(shape, axes)), kept)))
        << shape << axes;
  }
}

TEST(Sums, OfTransposedAndPaddedArrays) {
  const std::int64_t n = sized(200'000, 10'000);
  EXPECT_TRUE(
      gives_everywhere([](Array x) { return sum(x.T()); }, {terms({n, 20})}, sums_of(n * 20, {})));
  EXPECT_TRUE(gives_everywhere([](Array x) { return sum(x.T(), {.axis = 1}); }, {terms({n, 20})},
                               sums_of(n, {20})));
  EXPECT_TRUE(gives_everywhere([](Array x) { return sum(pad(x, {{3, 1}, {0, 0}}), {.axis = 0}); },
                               {terms({n, 5})}, sums_of(n, {5})));
}

TEST(Sums, OfMoreTermsThanMemoryHolds) {
  if (!is_on_cpu()) GTEST_SKIP() << "the simulator would take too long";
  const auto columns = [](std::int64_t rows, std::int64_t width) {
    return jit([=](Array x) { return sum(broadcast_to(x, {rows, width}), {.axis = 0}); })(
        terms({width}));
  };
  EXPECT_TRUE(is_close(columns(1'000'000'000, 1), sums_of(1'000'000'000, {1}), kFiveDigits));
  EXPECT_TRUE(is_close(columns(2'000'000, 100), sums_of(2'000'000, {100}), kFiveDigits));
}

// A unit of work is then a whole plane, however many rows that has.
TEST(Sums, OfRowsThatShareAReduction) {
  if (!is_on_cpu()) GTEST_SKIP() << "only a CPU works in chunks";
  for (const std::int64_t width : {lowering::kMaxTotalsOnStack, lowering::kMaxTotalsOnStack + 5}) {
    const auto scaled = jit([=](Array x, Array scales) {
      const Array greatest = max(scales, {.axis = {1, 2}, .keepdims = true});
      return sum(broadcast_to(x, {2, 10'000, width}) * greatest, {.axis = {0, 1}});
    });
    EXPECT_TRUE(
        is_close(scaled(terms({width}), ones({2, 3, 4})), sums_of(20'000, {width}), kFiveDigits));
  }
}

TEST(Sums, OfManyRowsThatEachTeamOfAGpuTakesWhole) {
  const std::int64_t rows = lowering::kEnoughThreads, length = 700;
  const auto total = jit([=](Array x) {
    return sum(broadcast_to(x.reshape({1, length, 1}), {rows / 2, length, 2}), {.axis = 1});
  });
  // Each addition to 1 would round these away.
  const Array x = full({length}, 0x1p-25F).at(0).set(1);
  EXPECT_TRUE(is_close(total(x), full({rows / 2, 2}, 1 + (length - 1) * 0x1p-25F), {4e-6, 0}));
}

TEST(Sums, KeepInfinitiesAndNan) {
  const float infinity = INFINITY;
  const auto all_kinds = [](Inputs x) {
    return Arrays{sum(x[0], {.axis = 0}), sum(x[0].T(), {.axis = 1}),
                  cumsum(x[0], {.axis = 0})[-1]};
  };
  Array x = ones({20'000, 4}).at(7).set(array({infinity, -infinity, infinity, NAN}));
  x = x.at({15'000, 2}).set(-infinity);
  for (const Array& sums : Case(all_kinds, {x}).run()) {
    EXPECT_TRUE(equals(sums, array({infinity, -infinity, NAN, NAN})));
  }
}

// Running totals.

TEST(RunningSums, AreRightAtEveryPosition) {
  const std::int64_t n = sized(1'000'000, 100'000);
  for (const Shape& shape : {Shape{1, n, 1}, Shape{3, n / 10, 1}, Shape{2, n / 100, 3},
                             Shape{260, 3000, 1}, Shape{2, 2000, 70}, Shape{40, 2000, 2},
                             Shape{2, sized(1500, 70), lowering::kMaxTotalsOnStack + 3}}) {
    std::vector<std::int64_t> counts;
    for (std::int64_t i = 1; i <= shape[1]; ++i) counts.push_back(i);
    const Array expected = broadcast_to(sums_of(counts, {shape[1], 1}), shape);
    for (const bool reverse : {false, true}) {
      EXPECT_TRUE(
          gives_everywhere([&](Array x) { return cumsum(x, {.axis = 1, .reverse = reverse}); },
                           {terms(shape)}, reverse ? flip(expected, {.axis = 1}) : expected))
          << shape;
    }
  }
}

TEST(RunningSums, OfUnequalTermsInEveryLayout) {
  const auto along_each_axis = [](Inputs x) {
    return Arrays{cumsum(x[0], {.axis = 0}), cumsum(x[0], {.axis = 1, .reverse = true}),
                  cumsum(transpose(x[0], {2, 1, 0}), {.axis = 1})};
  };
  for (const Shape& shape : {Shape{70, 67, 3}, Shape{2, 65, 4100}, Shape{37, 100, 1}}) {
    EXPECT_TRUE(Case(along_each_axis, {abs(data(shape))}).matches_evaluator(kFiveDigits)) << shape;
  }
}

TEST(RunningSums, CountPastTheLastWholeNumberOfF32) {
  if (!is_on_cpu()) GTEST_SKIP() << "the simulator would take too long";
  EXPECT_EQ(cumsum(ones({20'000'000}))[-1].item<float>(), 2e7F);
  const int count = 30'000'000;
  const Array draws = random::choice(random::key(0), count, {10'000}, {.p = terms({count}) / 3e6});
  EXPECT_NEAR(mean(draws).item<double>() / count, 0.5, 0.01);
}

TEST(Products, OfManyFactorsNearOne) {
  const float factor = 1.000'001F;
  const Array x = full({100'000}, factor);
  const Array expected = array(static_cast<float>(std::pow(double{factor}, 100'000)));
  EXPECT_TRUE(gives_everywhere([](Array v) { return prod(v); }, {x}, expected));
  EXPECT_TRUE(gives_everywhere([](Array v) { return cumprod(v)[-1]; }, {x}, expected));
}

// Scatters.

TEST(Scatters, AddManyUpdatesToOneElement) {
  const std::int64_t n = sized(1'000'000, 20'000);
  for (const std::int64_t segments : {std::int64_t{1}, n, 10 * n}) {
    const auto first = [&](Array x, Array ids) { return segment_sum(x, ids, segments)[0]; };
    EXPECT_TRUE(gives_everywhere(first, {terms({n}), zeros({n}, i32)}, sums_of(n, {}))) << segments;
  }
}

// The sizes of the array lead to a wide copy, to a count first, and to merged updates.
TEST(Scatters, OfRowsWithAnyNumberOfCollisions) {
  constexpr std::int64_t kUpdates = 3000, kWidth = 20;
  for (const std::int64_t rows : {10, 3000, 40'000}) {
    for (const std::int64_t crowd : {0L, lowering::kMaxPlainUpdates + 1, kUpdates - 500}) {
      std::vector<std::int64_t> at, counts(rows, 1);
      for (std::int64_t i = 0; i < kUpdates; ++i) {
        // Some are out of range, and are dropped.
        at.push_back(i >= kUpdates - crowd ? 3 : i * 7 % (rows + 2));
        if (at.back() < rows) ++counts[at.back()];
      }
      EXPECT_TRUE(
          gives_everywhere([](Array x, Array i, Array v) { return x.at(i).add(v / 2); },
                           {terms({rows, kWidth}), array(at), 2 * terms({kUpdates, kWidth})},
                           broadcast_to(sums_of(counts, {rows, 1}), {rows, kWidth})))
          << rows << " rows, crowd " << crowd;
    }
  }
}

TEST(Scatters, LargeEnoughForAGpuToCountTheirCollisions) {
  constexpr std::int64_t kRows = 13'000, kWidth = 512, kUpdates = 4200;
  const auto last_row = [](Inputs x) {
    return Arrays{segment_sum(broadcast_to(x[0], {kUpdates, kWidth}), x[1], kRows)[-1]};
  };
  const Case apart(last_row, {terms({kWidth}), kRows - 1 - (arange(kUpdates) >> 1)});
  const Case crowded(last_row, {terms({kWidth}), full({kUpdates}, kRows - 1, i32)});
  EXPECT_THAT(apart.listing("sm_80").report, HasSubstr("cond"));
  EXPECT_TRUE(is_close(apart.run()[0], sums_of(2, {kWidth}), kFiveDigits));
  EXPECT_TRUE(is_close(crowded.run()[0], sums_of(kUpdates, {kWidth}), kFiveDigits));
}

TEST(Scatters, OfWindowsThatOverlapInPart) {
  for (const std::int64_t columns : {12, 5000}) {
    for (const bool clamp : {false, true}) {
      const auto update = [&](Inputs x) {
        return detail::bind_all(ir::kScatterAdd({{2, 0}, {2, 3, 4}, clamp}), x);
      };
      const Array starts = arange(1500) % 9 - 1, layers = (arange(1500) % 4 * 2).astype(u8);
      for (const DType dtype : {f32, bf16}) {
        const Arrays arguments = {zeros({40, 3, columns}, dtype),
                                  abs(data({1500, 2, 3, 4})).astype(dtype), starts, layers};
        EXPECT_TRUE(
            Case(update, arguments).matches_evaluator(Tolerance{dtype == f32 ? 1e-6 : 8e-3, 0}));
      }
    }
  }
}

TEST(Scatters, OfHalvesAccumulateInF32) {
  for (const DType dtype : {f16, bf16}) {
    for (const std::int64_t rows : {1, 1'000'000}) {
      const auto slope = [](Array table, Array at) {
        return grad([&](Array t) { return sum(t[at].astype(f32)); })(table)[0];
      };
      EXPECT_TRUE(gives_everywhere(slope, {zeros({rows}, dtype), zeros({4096}, i32)},
                                   full({}, 4096, dtype), {0, 0}));
      // Added one by one, each of these would be rounded away.
      const auto add_few = [](Array x, Array at) { return x.at(at).add(1)[0]; };
      EXPECT_TRUE(gives_everywhere(add_few, {full({rows}, 2048, dtype), zeros({16}, i32)},
                                   full({}, 2064, dtype), {0, 0}));
    }
  }
}

TEST(Scatters, OfFewUpdatesInALoopNeedNoCopyOfTheArray) {
  constexpr int kSize = 1'000'000;
  for (const DType dtype : {f32, bf16}) {
    for (const int updates : {8, 1000}) {
      const auto tally = [](Inputs x) {
        return Arrays{
            fori_loop(0, 3, [&](Array i, Array c) { return c.at(x[1] + i).add(1); }, x[0])};
      };
      const Case loop(tally, {zeros({kSize}, dtype), arange(updates) % 50});
      EXPECT_TRUE(loop.matches_evaluator(Tolerance{0, 0}));
      EXPECT_LT(loop.planned_bytes(), 100 * updates + 1000) << loop.listing().report;
    }
  }
}

TEST(Scatters, ThatCountTheirCollisionsStillFuseWithTheirUpdates) {
  const auto slope = jit(grad([](Array table, Array at) { return sum(tanh(table[at])); }));
  const std::string report = slope.lower(zeros({1000, 64}), zeros({2000}, i32)).report();
  EXPECT_THAT(report, Not(HasSubstr("f32[2000,")));
}

TEST(Scatters, UnderVmapWidenOnlyForTheUpdatesOfOneRow) {
  const auto each_row = jit(vmap([](Array row, Array at) { return row.at(at).add(1); }));
  EXPECT_THAT(each_row.lower(zeros({1000, 9}), zeros({1000, 5}, i32)).report(),
              Not(HasSubstr("f64")));
}

// Products and convolutions.

TEST(Contractions, OfAnyLengthAndLayout) {
  const std::int64_t longest = sized(1'000'003, 100'003);
  for (const auto& [m, n, k] : {std::tuple<std::int64_t, std::int64_t, std::int64_t>{1, 1, longest},
                                {3, 1, longest},
                                {2, 2, longest},
                                {64, 48, 4096},
                                {40, 33, 20'001}}) {
    const Array expected = sums_of(k, {m, n});
    EXPECT_TRUE(gives([](Array a, Array b) { return matmul(a, b); }, {terms({m, k}), ones({k, n})},
                      expected, kFiveDigits))
        << k;
    EXPECT_TRUE(gives([](Array a, Array b) { return matmul(a, b.T()); },
                      {terms({m, k}), ones({n, k})}, expected, kFiveDigits))
        << k;
    EXPECT_TRUE(gives([](Array a, Array b) { return matmul(a.T(), b); },
                      {terms({k, m}), ones({k, n})}, expected, kFiveDigits))
        << k;
  }
}

TEST(Contractions, InPartsTakeEachTermOnce) {
  const auto whole_numbers = [](const Shape& shape, int seed) {
    return round(3 * data(shape, seed));
  };
  for (const std::int64_t k : {1025, 1300, 17'000}) {
    const auto products = [](Inputs x) {
      return Arrays{einsum("bik,bkj->bij", x[0], x[1]), einsum("bik,bkj->ji", x[0], x[1]),
                    einsum("bki,bkj->ibj", x[1], x[1])};
    };
    EXPECT_TRUE(Case(products, {whole_numbers({2, 33, k}, 0), whole_numbers({2, k, 35}, 1)})
                    .matches_evaluator(Tolerance{0, 0}))
        << k;
  }
}

TEST(Contractions, OfAMatrixWithItself) {
  const std::int64_t k = sized(100'000, 5000);
  const auto expected = static_cast<float>(static_cast<double>(k) * kTerm * kTerm);
  EXPECT_TRUE(gives([](Array x) { return matmul(x, x.T()); }, {terms({128, k})},
                    full({128, 128}, expected), kFiveDigits));
}

TEST(Convolutions, SumTheGradientOfAKernelOverManyPixels) {
  const std::int64_t n = sized(400, 100);
  for (const Shape& input : {Shape{n, 12, 12, 3}, Shape{2, n, n, 1}, Shape{1, 4, 100 * n, 2}}) {
    const Shape kernel = {3, 3, input[3], 4};
    const auto slope = [&](Array x) {
      return grad([&](Array w) { return sum(nn::conv(x, w)); })(zeros(kernel));
    };
    EXPECT_TRUE(gives_everywhere(slope, {terms(input)},
                                 sums_of(input[0] * (input[1] - 2) * (input[2] - 2), kernel)))
        << input;
  }
}

TEST(Convolutions, SumManyChannelsAndTaps) {
  for (const Shape& kernel : {Shape{3, 3, 512, 16}, Shape{64, 64, 1, 2}, Shape{1, 50'000, 1, 1}}) {
    const std::int64_t count = kernel[0] * kernel[1] * kernel[2];
    const Shape input = {1, kernel[0] + 1, kernel[1] + 1, kernel[2]};
    EXPECT_TRUE(gives_everywhere([](Array x, Array w) { return nn::conv(x, w); },
                                 {terms(input), ones(kernel)},
                                 sums_of(count, {1, 2, 2, kernel[3]})))
        << kernel;
  }
  const auto centre = [](Array x, Array w) {
    return grad([&](Array v) { return sum(nn::conv(v, w)); })(x)[{0, 2, 2}];
  };
  EXPECT_TRUE(gives_everywhere(centre, {zeros({1, 5, 5, 16}), terms({3, 3, 16, 512})},
                               sums_of(9L * 512, {16})));
}

TEST(Convolutions, InPartsTakeEachTermOnce) {
  const auto check = [](const Shape& input, const Shape& kernel, const nn::ConvOptions& options) {
    const auto with_gradients = [&](Inputs x) {
      const auto [y, pullback] =
          vjp([&](Array v, Array w) { return nn::conv(v, w, options); }, x[0], x[1]);
      Arrays results = tree_leaves(pullback(sign(y - 0.5)));
      results.push_back(y);
      return results;
    };
    return Case(with_gradients, {round(3 * data(input)), round(3 * data(kernel, 1))})
        .matches_evaluator(Tolerance{0, 0});
  };
  EXPECT_TRUE(check({13, 9, 11, 2}, {3, 2, 2, 3}, {.padding = "same"}));
  EXPECT_TRUE(check({2, 71, 50, 4}, {3, 3, 2, 6},
                    {.stride = {2, 1}, .padding = "same", .dilation = {2, 3}, .groups = 2}));
  EXPECT_TRUE(check({2, 3, 700, 1}, {2, 3, 1, 2}, {.padding = {{4, 4}, {1, 2}}}));
  EXPECT_TRUE(check({1, 3, 25, 26, 2}, {2, 2, 2, 2, 2}, {.padding = "same"}));
  EXPECT_TRUE(check({35, 7, 6, 6}, {5, 5, 3, 100}, {.padding = "same", .groups = 2}));
  EXPECT_TRUE(check({1, 4, 4, 260}, {3, 3, 130, 250}, {.padding = "same", .groups = 2}));
  EXPECT_TRUE(check({1, 12, 40, 2}, {35, 33, 2, 2}, {.padding = "same", .dilation = {1, 2}}));
  EXPECT_TRUE(check({2, 900, 1}, {2500, 1, 2}, {.stride = 2, .padding = "same"}));
}

TEST(Pooling, AveragesWideWindows) {
  for (const DType dtype : {f32, bf16}) {
    const auto pool = [](Array x) { return nn::avg_pool(x, {150, 150}, {.stride = 150}); };
    EXPECT_TRUE(gives_everywhere(pool, {full({1, 150, 150, 2}, kTerm, dtype)},
                                 full({1, 1, 1, 2}, kTerm, dtype)));
  }
}

// Counts in halves.

TEST(Ties, AreCountedBeyondTheRangeOfHalves) {
  constexpr int kTies = 1 << 17;
  for (const DType dtype : {f16, bf16}) {
    const auto along_ones = [](Array x) {
      return jvp([](Array v) { return max(v); }, x, ones_like(x)).second;
    };
    EXPECT_TRUE(gives_everywhere(along_ones, {zeros({kTies}, dtype)}, ones({}, dtype), {0, 0}));
    const auto slopes = grad([](Array v) { return 1024 * min(v).astype(f32); });
    EXPECT_TRUE(
        gives_everywhere(slopes, {zeros({kTies}, dtype)}, full({kTies}, 0x1p-7, dtype), {0, 0}));
    const auto greatest = vmap([](Array v) { return pmax(v, "i"); }, {.axis_name = "i"});
    EXPECT_TRUE(gives_everywhere([&](Array x) { return jvp(greatest, x, ones_like(x)).second; },
                                 {zeros({kTies}, dtype)}, ones({kTies}, dtype), {0, 0}));
  }
}

TEST(Ties, AreCountedAmongTheUpdatesOfAScatter) {
  constexpr int kTies = 4096;
  for (const DType dtype : {bf16, f32}) {
    for (const int size : {2, 20 * kTies, 200 * kTies}) {
      const auto slopes = grad([](Array v, Array x, Array at) { return x.at(at).max(v)[1]; });
      EXPECT_TRUE(gives_everywhere(slopes,
                                   {ones({kTies}, dtype), zeros({size}, dtype), ones({kTies}, i32)},
                                   full({kTies}, 1.0 / kTies, dtype), {0, 0}));
    }
  }
}

TEST(Collectives, AverageHalvesWhoseSumIsOutOfRange) {
  set_cpu_device_count(2);
  NEEDS_DEVICES(2);
  const auto average = [](Array x) { return pmean(x, "i"); };
  const Array pair = full({2}, 60'000, f16), many = ones({100'000}, f16);
  EXPECT_TRUE(equals(pmap(average, {.axis_name = "i"})(pair), pair));
  EXPECT_TRUE(gives(vmap(average, {.axis_name = "i"}), {many}, many));
}

TEST(Collectives, RoundASumOverDevicesAndABatchOnce) {
  set_cpu_device_count(2);
  NEEDS_DEVICES(2);
  const auto total = vmap([](Array x) { return psum(x, {"i", "j"}); }, {.axis_name = "j"});
  const Array x = array({{256.F, 1.F}, {-256.F, 0.F}}).astype(bf16);
  EXPECT_TRUE(equals(pmap(total, {.axis_name = "i"})(x), ones({2, 2}, bf16)));
}

}  // namespace
}  // namespace weft::testing
