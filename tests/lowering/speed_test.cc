// The mechanisms that make CPU code fast: that each is used, and that it keeps the values.
#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include <gmock/gmock.h>

#include "tests/lowering/program_case.h"
#include "tests/support/expect.h"
#include "weft/lowering/thresholds.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

TEST(StridedLoads, GiveTheElementsOfAPlainLoopUpToTheEndsOfTheBuffer) {
  for (const int size : {9, 64, 1001}) {
    const Array x = arange(size);
    const auto slices = jit([](const Array& y) {
      std::vector<Array> all;
      for (int step = -lowering::kMaxShuffledStride - 1; step <= lowering::kMaxShuffledStride + 1;
           ++step) {
        if (step != 0) all.push_back(y[slice(none, none, step)]);
      }
      return all;
    });
    for (const DType dtype : {i16, f32, f64}) {
      int step = -lowering::kMaxShuffledStride - 1;
      for (const Array& actual : slices(x.astype(dtype))) {
        std::vector<int> expected;
        for (int i = step > 0 ? 0 : size - 1; i >= 0 && i < size; i += step) expected.push_back(i);
        EXPECT_TRUE(equals(actual, array(expected).astype(dtype))) << size << ' ' << step;
        step += step == -1 ? 2 : 1;
      }
    }
  }
}

TEST(StridedLoads, KeepANarrowLastAxisFromNeedingGathers) {
  const auto f = jit([](Array x, Array q) { return tanh(matmul(x, q)); });
  const std::string code = f.lower(zeros({2000, 3}), zeros({3})).mlir();
  EXPECT_THAT(code, HasSubstr("vector.shuffle"));
  EXPECT_THAT(code, Not(HasSubstr("gather")));
}

TEST(ShortRows, GoToALaneEachWithNoGatherOrScatter) {
  const auto f = jit([](Array x) { return nn::softmax(x); });
  for (const int length : {2, 3, 10}) {
    const std::string code = f.lower(zeros({1024, length})).mlir();
    EXPECT_THAT(code, Not(::testing::AnyOf(HasSubstr("gather"), HasSubstr("scatter")))) << length;
  }
}

TEST(ShortRows, EqualTheEvaluatorAtEveryLengthWithTailsAndInPlace) {
  const auto per_row = [](Inputs x) {
    const Array shifted = x[0] - max(x[0], {.axis = 1, .keepdims = true});
    return Arrays{flip(shifted, {.axis = 1}) * x[0][{slice(), slice(0, 1)}], nn::softmax(x[1])};
  };
  const auto pair_gradient = [](Inputs x) {
    const auto energy = [](Array p) {
      return sum(rsqrt(sum(square(p[{slice(), newaxis}] - p), {.axis = -1}) + 1));
    };
    return Arrays{grad(energy)(x[0])};
  };
  for (const std::int64_t length : {2L, 3L, 7L, lowering::kMaxShortRow}) {
    for (const std::int64_t rows : {lowering::kMinShortRows + 1, 93L}) {
      for (const DType dtype : {f32, f64}) {
        const Array x = data({rows, length}).astype(dtype);
        EXPECT_TRUE(Case(per_row, {x, -x}).matches_evaluator());
        EXPECT_TRUE(Case(pair_gradient, {x}).matches_evaluator());
      }
    }
  }
}

TEST(Loops, DoNotCallTheRuntimeToCopyWhatTheyUpdateInPlace) {
  const auto f = jit([](Array x) {
    return scan([](Array y) { return std::pair(sin(y), y); }, x, none, {.length = 100}).second;
  });
  EXPECT_THAT(f.lower(array(1.f)).mlir(), Not(HasSubstr("weft_copy")));
}

TEST(Transposes, InTilesEqualAPlainLoopAtRaggedEdgesAndInPlace) {
  const auto f = jit([](Array x, Array y) { return transpose(x, {0, 2, 1}) + y; });
  for (const auto& [rows, columns] : {std::pair(64, 48), {67, 45}, {17, 129}}) {
    std::vector<int> expected;
    for (int i = 0; i < 2 * rows * columns; ++i) {
      const int batch = i / (rows * columns), column = i / rows % columns, row = i % rows;
      expected.push_back((batch * rows + row) * columns + column + 1);
    }
    for (const DType dtype : {i32, f64}) {
      const Array x = arange(2 * rows * columns).astype(dtype).reshape({2, rows, columns});
      const Shape shape = {2, columns, rows};
      EXPECT_THAT(f.lower(x, ones(shape, dtype)).mlir(), Not(HasSubstr("gather")));
      EXPECT_TRUE(equals(f(x, ones(shape, dtype)), array(expected, shape).astype(dtype))) << rows;
    }
  }
}

TEST(Transposes, OfPaddedAndJoinedArraysWorkInTilesToo) {
  const auto f = jit([](Array x) {
    const Array last = x[{slice(), slice(-1, none)}];
    return (pad(x, {{0, 0}, {1, 0}}) + concatenate({x, last}, {.axis = 1})).T();
  });
  const int rows = 67, columns = 100;
  std::vector<int> expected;
  for (int column = 0; column <= columns; ++column) {
    for (int row = 0; row < rows; ++row) {
      const int left = column == 0 ? 0 : row * columns + column - 1;
      expected.push_back(left + row * columns + std::min(column, columns - 1));
    }
  }
  const Array x = arange(rows * columns).reshape({rows, columns});
  EXPECT_THAT(f.lower(x).mlir(), Not(HasSubstr("gather")));
  EXPECT_TRUE(equals(f(x), array(expected, {columns + 1, rows})));
}

TEST(Hessians, OfSlicesStoreNoMatrixButTheResult) {
  constexpr int kSize = 300;
  const auto f = jit(hessian([](Array x) {
    const Array left = x[slice(-1)], right = x[slice(1, none)];
    return sum(100 * square(right - square(left)) + square(1 - left));
  }));
  std::vector<double> x, expected(kSize * kSize);
  for (int i = 0; i < kSize; ++i) x.push_back(i % 7 - 3);
  for (int i = 0; i + 1 < kSize; ++i) {
    expected[i * kSize + i] += 1200 * x[i] * x[i] - 400 * x[i + 1] + 2;
    expected[(i + 1) * kSize + i + 1] += 200;
    expected[i * kSize + i + 1] = expected[(i + 1) * kSize + i] = -400 * x[i];
  }
  EXPECT_TRUE(allclose(f(array(x)), array(expected, {kSize, kSize})));
  const std::string report = f.lower(array(x)).report(), label = "planned bytes: ";
  EXPECT_LT(std::stoi(report.substr(report.find(label) + label.size())), 8 * 8 * kSize) << report;
}

TEST(Collectives, SumArraysThatOutgrowTheCacheUpToTheirLastElements) {
  set_cpu_device_count(2);
  const int size = (1 << 21) + 1003;
  std::vector<float> sums(size);
  for (int i = 0; i < size; ++i) sums[i] = static_cast<float>(2 * i + size);
  const Array x = arange(2 * size).astype(f32).reshape({2, size}), expected = array(sums);
  const auto total = pmap([](Array row) { return psum(row, "i"); }, {.axis_name = "i"});
  EXPECT_TRUE(equals(total(x), stack({expected, expected})));
}

TEST(Prefetching, IsForKernelsThatOutgrowTheCache) {
  const auto f = jit([](Array x) { return x / sum(x, {.axis = 1, .keepdims = true}); });
  // It reads and writes four bytes for each element.
  const std::int64_t rows = lowering::kMinPrefetchedBytes / 8 / 512;
  EXPECT_THAT(f.lower(ones({rows - 1, 512})).mlir(), Not(HasSubstr("prefetch")));
  EXPECT_THAT(f.lower(ones({rows, 512})).mlir(), HasSubstr("prefetch"));
  EXPECT_TRUE(equals(f(ones({rows, 512})), full({rows, 512}, 1.f / 512)));
}

TEST(Means, OfLongRowsResultsLeaveThoseRowsToThreads) {
  const auto f = jit([](const Array& x) { return mean(max(x, {.axis = 1})); });
  const Array x = arange(100 * 8000).reshape({100, 8000}).astype(f32);
  EXPECT_THAT(f.lower(x).report(), HasSubstr("kernels: 2\n"));
  EXPECT_EQ(f(x).item<float>(), 50.5 * 8000 - 1);
  EXPECT_THAT(f.lower(zeros({100, 80})).report(), HasSubstr("kernels: 1\n"));
}

TEST(Scatters, OfWideRowsUseThreadsAndKeepTheOrderOfUpdates) {
  constexpr int kRows = 37, kWidth = 96, kUpdates = 6000;
  std::vector<int> rows;
  std::vector<float> updates, lasts(kRows * kWidth);
  std::vector<double> sums(kRows * kWidth);
  for (int i = 0; i < kUpdates; ++i) {
    // Some are out of range, and are dropped.
    rows.push_back(i * i % (kRows + 4));
    for (int column = 0; column < kWidth; ++column) {
      updates.push_back(1 / static_cast<float>(1 + i + column));
      if (rows.back() >= kRows) continue;
      sums[rows.back() * kWidth + column] += updates.back();
      lasts[rows.back() * kWidth + column] = updates.back();
    }
  }
  const Array at = array(rows), values = array(updates, {kUpdates, kWidth});
  const auto add = jit([](Array i, Array v) { return zeros({kRows, kWidth}).at(i).add(v); });
  const auto set = jit([](Array i, Array v) { return zeros({kRows, kWidth}).at(i).set(v); });
  EXPECT_THAT(add.lower(at, values).mlir(), HasSubstr("weft_parallel_for"));
  EXPECT_TRUE(equals(add(at, values), array(sums, {kRows, kWidth}).astype(f32)));
  EXPECT_TRUE(equals(set(at, values), array(lasts, {kRows, kWidth})));
}

TEST(Scatters, OfSingleElementsUseVectorsAndApplyEveryLane) {
  constexpr int kBins = 7, kUpdates = lowering::kMinVectorisedUpdates + 21;
  std::vector<int> bins, values, sums(kBins), greatest(kBins);
  for (int i = 0; i < kUpdates; ++i) {
    // Some are out of range, and are dropped.
    bins.push_back(i * i % (kBins + 4));
    values.push_back(i % 5 - 1);
    if (bins.back() >= kBins) continue;
    sums[bins.back()] += values.back();
    greatest[bins.back()] = std::max(greatest[bins.back()], values.back());
  }
  const auto tally = jit([](Array i, Array v) {
    const auto at = zeros({kBins}, v.dtype()).at(i);
    return std::pair(at.add(v), at.max(v));
  });
  const auto add = jit([](Array x, Array i) { return x.at(i).add(1); });
  EXPECT_THAT(add.lower(zeros({kBins}, i32), array(bins)).mlir(), HasSubstr("vector<"));
  for (const DType dtype : {i8, i64, f16, bf16, f32, f64}) {
    const auto [added, most] = tally(array(bins), array(values).astype(dtype));
    EXPECT_TRUE(equals(added, array(sums).astype(dtype)));
    EXPECT_TRUE(equals(most, array(greatest).astype(dtype)));
  }
}

TEST(Scatters, WhoseLeadingIndexIsOneNumberAddEachUpdateOnce) {
  const auto add = jit([](Array layer, Array rows, Array updates) {
    return zeros({4, 10, 96}).at({layer, rows}).add(updates);
  });
  const Array sums = add(array(2), arange(6000) % 10, ones({6000, 96}));
  EXPECT_TRUE(equals(sums[2], full({10, 96}, 600.f)));
  EXPECT_TRUE(equals(sum(sums), array(576'000.f)));
}

/// The lines of the report that lie inside a loop.
std::string inside_loops(const std::string& report) {
  std::string inside;
  for (std::size_t at = report.find("\n  "); at != report.npos; at = report.find("\n  ", at + 1)) {
    inside += report.substr(at, report.find('\n', at + 1) - at);
  }
  return inside;
}

TEST(Loops, LeaveCostlyFunctionsThatTheyOnlySaveToOneKernelAfterThem) {
  const auto slope =
      jit(grad([](Array x) { return fori_loop(0, 20, [](Array, Array y) { return sin(y); }, x); }));
  const std::string body = inside_loops(slope.lower(1.0).report());
  EXPECT_THAT(body, HasSubstr("sin"));
  EXPECT_THAT(body, Not(HasSubstr("cos")));
  double y = 1, expected = 1;
  for (int i = 0; i < 20; ++i) expected *= std::cos(std::exchange(y, std::sin(y)));
  EXPECT_NEAR(slope(1.0).item<double>(), expected, 1e-14);
}

TEST(LoopInvariants, AreComputedOnce) {
  const auto f = jit([](Array x, Array w, Array trips) {
    const auto step = [&](Array, Array y) { return y + sqrt(matmul(w, w)); };
    return fori_loop(0, trips, step, fori_loop(0, 3, step, x));
  });
  const Array x = zeros({16, 16}), w = ones({16, 16});
  const std::string body = inside_loops(f.lower(x, w, 2).report());
  EXPECT_THAT(body, HasSubstr("add"));
  EXPECT_THAT(body, Not(::testing::AnyOf(HasSubstr("sqrt"), HasSubstr("dot"))));
  EXPECT_TRUE(equals(f(x, w, 2), full({16, 16}, 20.f)));
  EXPECT_TRUE(equals(f(x, w, 0), full({16, 16}, 12.f)));
}

TEST(LoopInvariants, AreNotStoredIfTheyAreLargerThanTheirSources) {
  const auto f = jit([](Array x, Array u) {
    return fori_loop(0, 3, [&](Array, Array y) { return y + outer(u, u); }, x);
  });
  EXPECT_THAT(f.lower(zeros({500, 500}), ones({500})).report(),
              ::testing::ContainsRegex("planned bytes: [0-9]{1,4}\n"));
}

TEST(LargeProducts, EqualThoseInDoublePrecision) {
  const auto products = jit(
      [](Array x, Array w) { return std::pair(matmul(x, w), matmul(x.T(), w[slice(0, 130)])); });
  // Small integers make every sum exact.
  const Array x = (arange(130 * 750) % 7 - 3).reshape({130, 750});
  const Array w = (arange(750 * 701) % 5 - 2).reshape({750, 701});
  const auto [wide, tall] = products(x.astype(f32), w.astype(f32));
  const auto [exact_wide, exact_tall] = products(x.astype(f64), w.astype(f64));
  EXPECT_TRUE(equals(wide.astype(f64), exact_wide));
  EXPECT_TRUE(equals(tall.astype(f64), exact_tall));
}

TEST(GramMatrices, EqualTheProductWithACopy) {
  const auto gram = jit([](Array x) { return std::pair(matmul(x, x.T()), matmul(x.T(), x)); });
  const auto product = jit([](Array x, Array y) { return matmul(x, y); });
  for (const DType dtype : {f32, f64}) {
    // Small integers make every sum exact.
    const Array x = (arange(257 * 300) % 11 - 5).astype(dtype).reshape({257, 300});
    const auto [of_rows, of_columns] = gram(x);
    EXPECT_TRUE(equals(of_rows, product(x, x.T())));
    EXPECT_TRUE(equals(of_columns, product(x.T(), x)));
  }
}

TEST(GramMatrices, OfManyTermsEqualTheProductWithACopyWhenThreadsSplitTheSum) {
  const auto of_rows = jit([](Array x) { return matmul(x, x.T()); });
  const auto of_columns = jit([](Array x) { return matmul(x.T(), x); });
  const auto product = jit([](Array x, Array y) { return matmul(x, y); });
  for (const DType dtype : {f32, f64}) {
    const Array x = (arange(130 * 4099) % 11 - 5).astype(dtype).reshape({130, 4099});
    const Array expected = product(x, x.T());
    EXPECT_TRUE(equals(of_rows(x), expected));
    EXPECT_TRUE(equals(of_columns(x.T()), expected));
  }
}

}  // namespace
}  // namespace weft::testing
