// Products that a CPU computes in tiles. The factors are small integers, so every order of a sum
// gives the same bits as the plain loop.
#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <tuple>
#include <vector>

#include <gmock/gmock.h>

#include "tests/support/expect.h"
#include "weft/core/execute/executables.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/passes/update_stacks.h"
#include "weft/lowering/pipeline.h"
#include "weft/lowering/thresholds.h"
#include "weft/runtime/cpu/threads.h"

namespace weft::testing {
namespace {

using namespace lowering;
using ::testing::HasSubstr, ::testing::Not;
using Numbers = std::vector<double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Numbers small_integers(std::int64_t count, int seed) {
  Numbers values(count);
  for (std::int64_t i = 0; i < count; ++i)
    values[i] = static_cast<double>((i * i + seed * i) % 1009 % 5 - 2);
  return values;
}

Array small_array(const Shape& shape, int seed, DType dtype = f32) {
  return array(small_integers(ir::product(shape), seed)).reshape(shape).astype(dtype);
}

struct Sizes {
  std::int64_t m, n, k;
};

Numbers multiply_in_loops(const Numbers& a, const Numbers& b, Sizes sizes) {
  const auto [m, n, k] = sizes;
  Numbers c(m * n);
  const double *left = a.data(), *right = b.data();
  double* result = c.data();
  for (std::int64_t i = 0; i < m; ++i) {
    for (std::int64_t term = 0; term < k; ++term) {
      for (std::int64_t j = 0; j < n; ++j)
        result[i * n + j] += left[i * k + term] * right[term * n + j];
    }
  }
  return c;
}

template <class F, class... Args>
ir::Program program_of(const F& f, const Args&... args) {
  return ir::eliminate_dead_code(ir::inline_calls(make_ir(f)(args...)));
}

template <class F, class... Args>
std::string plan_of(const F& f, const Args&... args) {
  return detail::list(program_of(f, args...), "x86-64-v3").loops;
}

/// Multiplies in tiles, however small the product is, with each factor stored either way round.
void expect_product(const Numbers& a, const Numbers& b, Sizes sizes, DType dtype,
                    const std::string& target = "cpu") {
  const auto [m, n, k] = sizes;
  const Numbers expected = array(multiply_in_loops(a, b, sizes)).astype(dtype).to_vector<double>();
  const Array left = array(a).reshape({m, k}).astype(dtype),
              right = array(b).reshape({k, n}).astype(dtype);
  for (const bool turns_left : {false, true}) {
    for (const bool turns_right : {false, true}) {
      const auto turn = [](const Array& x, bool turns) { return turns ? x.T() : x; };
      const detail::Arrays inputs = {turn(left, turns_left), turn(right, turns_right)};
      const ir::Program program = program_of(
          [&](Array x, Array y) { return matmul(turn(x, turns_left), turn(y, turns_right)); },
          inputs[0], inputs[1]);
      const detail::SiteScope inside_weft({"run", {}});
      const Numbers found =
          detail::on_one_device(program, {.target = target_named(target + "+no-libraries")})
              ->run(inputs, {})[0]
              .to_vector<double>();
      const auto is_same = [](double x, double y) {
        return x == y || (std::isnan(x) && std::isnan(y));
      };
      EXPECT_TRUE(std::ranges::equal(found, expected, is_same))
          << dtype << Dims{m, n, k, turns_left, turns_right};
    }
  }
}

void expect_product(Sizes sizes, DType dtype, const std::string& target = "cpu") {
  expect_product(small_integers(sizes.m * sizes.k, 1), small_integers(sizes.k * sizes.n, 2), sizes,
                 dtype, target);
}

TEST(TiledProducts, EqualALoopWithTailsAndSeveralBlocks) {
  for (const Sizes sizes : {Sizes{67, 131, 45},
                            {271, 70, 300},
                            {40, 37, kMinTiledTerms},
                            {40, 37, kMinTiledTerms - 1},
                            {300, 3, 70},
                            {300, 10, 21}}) {
    for (const DType dtype : {f32, f64}) expect_product(sizes, dtype);
  }
  expect_product({260, 600, 270}, f32);
  expect_product({33, 50, 40}, i32);
  expect_product({67, 131, 45}, f32, "x86-64");
}

TEST(TiledProducts, EqualALoopWithFewRows) {
  for (const std::int64_t rows :
       {std::int64_t{1}, std::int64_t{3}, kMaxThinRows, kMaxThinRows + 1}) {
    for (const DType dtype : {f32, bf16}) expect_product({rows, 531, 500}, dtype);
  }
  expect_product({5, 100, 37}, f16);
  expect_product({2, 35, 4090}, f64);
}

// A tile or a vector that was moved back repeats some terms and results.
TEST(TiledProducts, SpreadNanAndInfinityOnlyToTheirRowsAndColumns) {
  for (const Sizes sizes : {Sizes{3, 37, 53}, {29, 37, 53}}) {
    Numbers a(sizes.m * sizes.k, 1), b(sizes.k * sizes.n, 2);
    a[sizes.k + 20] = std::numeric_limits<double>::quiet_NaN();
    b[45 * sizes.n + 30] = kInfinity;
    b.back() = -kInfinity;
    expect_product(a, b, sizes, f32);
  }
}

TEST(TiledProducts, DoNotDriftInLongSums) {
  const auto f = [](Array a, Array b) { return -matmul(a, b); };
  for (const std::int64_t terms : {8000, 40000}) {
    const Array a = full({400, terms}, 0.1f), b = ones({terms, 400});
    EXPECT_THAT(plan_of(f, a, b), HasSubstr(terms == 8000 ? "totals in f32" : "totals in f64"));
    const double exact = -double{0.1f} * static_cast<double>(terms);
    EXPECT_LT(max(abs(jit(f)(a, b).astype(f64) / exact - 1)).item<double>(), 1e-5);
  }
}

TEST(TiledProducts, GiveTheSameBitsWithAnyNumberOfThreads) {
  auto f = jit([](Array a, Array b) { return tanh(matmul(a, b)); });
  for (const std::int64_t rows : {2, 270}) {
    const Array a = random::normal(random::key(0), {rows, 600}) / 30,
                b = random::normal(random::key(1), {600, 500});
    const auto with_threads = [&](int threads) {
      const runtime::TeamScope team(threads);
      return f(a, b).to_vector<float>();
    };
    const std::vector<float> alone = with_threads(1);
    for (const int threads : {2, 7}) EXPECT_TRUE(with_threads(threads) == alone) << threads;
  }
}

TEST(TiledProducts, FuseWhatFollowsAndMayOverwriteIt) {
  const auto f = [](Array residual, Array x, Array w, Array bias) {
    return residual + nn::relu(matmul(x, w) + bias);
  };
  const Sizes sizes{67, 131, 45};
  const Array x = small_array({67, 45}, 1), w = small_array({45, 131}, 2),
              bias = small_array({131}, 3);
  Array residual = small_array({67, 131}, 4);
  const std::string plan = plan_of(f, residual, x, w, bias);
  for (const char* part :
       {"multiply 1 of 67 rows, 131 columns and 45 terms", "kernels: 1\n", "planned bytes: 0"})
    EXPECT_THAT(plan, HasSubstr(part));

  Numbers expected = multiply_in_loops(x.to_vector<double>(), w.to_vector<double>(), sizes);
  const Numbers biases = bias.to_vector<double>(), residuals = residual.to_vector<double>();
  for (std::size_t i = 0; i < expected.size(); ++i)
    expected[i] = residuals[i] + std::max(expected[i] + biases[i % 131], 0.0);
  EXPECT_EQ(jit(f)(std::move(residual), x, w, bias).to_vector<double>(), expected);
}

TEST(TiledProducts, SumOverSeveralAxesInAnyOrder) {
  const auto f = [](Array a, Array b) { return einsum("hid,dhj->ij", a, b) * 2; };
  const Array a = small_array({5, 70, 9}, 1), b = small_array({9, 5, 60}, 2);
  EXPECT_THAT(plan_of(f, a, b), HasSubstr("70 rows, 60 columns and 45 terms"));
  const Numbers expected = multiply_in_loops(transpose(a, {1, 2, 0}).to_vector<double>(),
                                             (b * 2).to_vector<double>(), {70, 60, 45});
  EXPECT_EQ(jit(f)(a, b).to_vector<double>(), expected);
}

TEST(TiledProducts, LeaveToALibraryWhatTheyWouldNotSpeedUp) {
  const auto is_tiled = [](const auto& f, const Shape& a, const Shape& b, DType dtype = f32) {
    return plan_of(f, ones(a, dtype), ones(b, dtype)).find("| multiply") != std::string::npos;
  };
  const auto alone = [](Array a, Array b) { return matmul(a, b); };
  const auto with_more = [](Array a, Array b) { return matmul(a, b) + 1; };
  const auto in_loop = [](Array a, Array b) {
    return fori_loop(0, 3, [&](Array, Array x) { return matmul(x, b); }, a);
  };
  constexpr std::int64_t kSide = kMinLoneLibrarySide, kTerms = kMinCompiledMatmul / 64 / 64;
  EXPECT_FALSE(is_tiled(alone, {kSide, kSide}, {kSide, kSide}));
  EXPECT_TRUE(is_tiled(alone, {kSide - 1, kSide}, {kSide, kSide}));
  EXPECT_TRUE(is_tiled(alone, {kSide, kSide}, {kSide, kSide}, f64));
  EXPECT_TRUE(is_tiled(with_more, {kSide, kSide}, {kSide, kSide}));
  EXPECT_TRUE(is_tiled(with_more, {64, kTerms}, {kTerms, 64}));
  EXPECT_FALSE(is_tiled(with_more, {64, kTerms - 1}, {kTerms - 1, 64}));
  EXPECT_TRUE(is_tiled(in_loop, {16, 16}, {16, 16}));
  EXPECT_TRUE(is_tiled(with_more, {16, kMaxUnsharedTerms}, {kMaxUnsharedTerms, 16}));
  EXPECT_FALSE(is_tiled(with_more, {16, kMaxUnsharedTerms + 1}, {kMaxUnsharedTerms + 1, 16}));
  EXPECT_FALSE(is_tiled([](Array a, Array b) { return matmul(a, a.T()) + b; }, {128, 256}, {1}));
}

TEST(TiledProducts, GiveTheGradientOfATransposedFactorWithNoTransposition) {
  const auto f = grad([](Array w, Array x, Array y) { return sum(matmul(x, w.T()) * y); });
  const Array w = ones({90, 70}), x = small_array({50, 70}, 1), y = small_array({50, 90}, 2);
  EXPECT_THAT(plan_of(f, w, x, y), HasSubstr("kernels: 1\n"));
  EXPECT_EQ(jit(f)(w, x, y).to_vector<double>(),
            multiply_in_loops(y.T().to_vector<double>(), x.to_vector<double>(), {90, 70, 50}));
}

std::int64_t planned_bytes(const std::string& plan) {
  const std::string label = "planned bytes: ";
  return std::stoll(plan.substr(plan.rfind(label) + label.size()));
}

TEST(ThinProducts, OfWeightsThatOutgrowTheCacheMakeSmallInputsColdToo) {
  const auto f = [](Array x, Array w, Array keys) {
    return std::pair(matmul(x, w), max(keys, {.axis = 1}));
  };
  const std::int64_t columns = kMinColdInputBytes / 4 / 1000;
  const Array x = small_array({1000}, 1), keys = small_array({100, 512}, 2);
  const Array w = outer(small_array({1000}, 3), small_array({columns}, 4));
  for (const char* sign : {"streamed, prefetched", "prefetch b", "thread i0[100]"}) {
    EXPECT_THAT(plan_of(f, x, w, keys), HasSubstr(sign));
    EXPECT_THAT(plan_of(f, x, zeros({1000, 512}), keys), Not(HasSubstr(sign)));
  }
  const auto [y, greatest] = jit(f)(x, w, keys);
  EXPECT_TRUE(equals(y, sum(x * small_array({1000}, 3)) * small_array({columns}, 4)));
  EXPECT_TRUE(equals(greatest, full({100}, 2.F)));
}

TEST(ThinProducts, ReadALayerOfAStackInPlaceAndInItsOwnDtype) {
  const auto f = [](Array x, Array stack) {
    const auto layer = [](Array h, Array w) { return std::pair(sign(matmul(h, w)), h); };
    return scan(layer, x, stack).first;
  };
  for (const std::int64_t rows : {1, 8}) {
    const Array x = small_array({rows, 512}, 1, bf16), stack = small_array({3, 512, 512}, 2, bf16);
    const std::string plan = plan_of(f, x, stack);
    EXPECT_THAT(plan, HasSubstr("right factor streamed, prefetched"));
    EXPECT_THAT(plan, HasSubstr(rows == 1 ? "multiply 4 of 1 rows, 512 columns and 128 terms"
                                          : "multiply 2 of 8 rows, 512 columns and 256 terms"));
    EXPECT_LT(planned_bytes(plan), 512 * 512 / 4);

    Numbers expected = x.to_vector<double>();
    for (int i = 0; i < 3; ++i) {
      expected = multiply_in_loops(expected, stack[i].to_vector<double>(), {rows, 512, 512});
      for (double& value : expected) value = (value > 0) - (value < 0);
    }
    EXPECT_EQ(jit(f)(x, stack).to_vector<double>(), expected);
  }
}

TEST(ThinProducts, KeepNoWidenedCopyAcrossALoop) {
  const auto f = [](Array x, Array w) {
    return fori_loop(0, 9, [&](Array, Array h) { return tanh(matmul(h, w.T())); }, x);
  };
  const std::string plan = plan_of(f, ones({1, 512}, f16), ones({512, 512}, f16));
  EXPECT_THAT(plan, HasSubstr("right factor along the terms, prefetched"));
  EXPECT_LT(planned_bytes(plan), 512 * 512 / 4);
}

TEST(ThinProducts, LeaveALossAndItsGradientOnePassOverTheData) {
  const auto f = grad([](Array w, Array x) { return sum(tanh(matmul(x, w))); });
  EXPECT_THAT(plan_of(f, ones({600}), ones({1000, 600})), Not(HasSubstr("| multiply")));
}

TEST(StacksOfCaches, AreUpdatedInPlace) {
  for (const std::int64_t length :
       {ir::kMinRowUpdatedInStack / 8 - 1, ir::kMinRowUpdatedInStack / 8}) {
    for (const bool reverse : {false, true}) {
      const auto f = [=](Array caches, Array position) {
        const auto layer = [&](Array total, Array cache) {
          cache = dynamic_update_slice(cache, broadcast_to(total, {1, 8}), {position, 0});
          return std::pair(sum(cache), std::pair(total, cache));
        };
        return scan(layer, array(1.f), caches, {.reverse = reverse}).second;
      };
      Array caches = ones({3, length, 8});
      const bool is_in_place = length * 8 >= ir::kMinRowUpdatedInStack;
      EXPECT_EQ(planned_bytes(plan_of(f, caches, array(5))) < length * 8, is_in_place);

      Numbers totals(3), expected(3 * length * 8, 1);
      double total = 1;
      for (const int step : {0, 1, 2}) {
        const int layer = reverse ? 2 - step : step;
        std::fill_n(expected.begin() + (layer * length + 5) * 8, 8, totals[layer] = total);
        total = 8 * (total + static_cast<double>(length) - 1);
      }
      const auto [found_totals, found] = jit(f)(caches, array(5));
      EXPECT_EQ(found_totals.to_vector<double>(), totals);
      EXPECT_TRUE(found.to_vector<double>() == expected);
      EXPECT_EQ(max(caches).item<float>(), 1);
    }
  }
}

TEST(LongRows, KeepTheirPassesInOneKernelIfThereAreEnoughForThreads) {
  const auto f = [](Array x) { return x / sum(x, {.axis = 1, .keepdims = true}); };
  for (const std::int64_t rows : {kMinUnblockedRows - 1, kMinUnblockedRows}) {
    const Array x = full({rows, 40000}, 0.1f);
    EXPECT_EQ(plan_of(f, x).find("fold add over i1[40000]") != std::string::npos,
              rows >= kMinUnblockedRows);
    EXPECT_LT(max(abs(jit(f)(x) * 40000 - 1)).item<float>(), 1e-5);
  }
}

// With ones on and below the diagonal, x[i] = b[i] - b[i - 1].
TEST(TriangularSolves, SkipTheZerosThatTheirColumnsBeginWith) {
  constexpr int kSize = 300;
  const Array lower = tril(ones({kSize, kSize}, f64)), unit = eye(kSize, f64);
  const Array inverse = tril(triu(2 * unit - 1, -1));
  EXPECT_TRUE(linalg::solve_triangular(lower, unit, {.lower = true}).to_vector<double>() ==
              inverse.to_vector<double>());
  EXPECT_TRUE(linalg::solve_triangular(lower.T(), unit, {.lower = false}).to_vector<double>() ==
              inverse.T().to_vector<double>());
  // 0 times NaN is NaN, and 0 divided by -1 is -0.
  const Array broken =
      linalg::solve_triangular(lower.at({1, 0}).set(std::nan("")), unit, {.lower = true});
  EXPECT_TRUE(std::isnan(broken[{1, kSize - 1}].item<double>()));
  EXPECT_TRUE(std::signbit(
      linalg::solve_triangular(-lower, unit, {.lower = true})[{0, kSize - 1}].item<double>()));
}

}  // namespace
}  // namespace weft::testing
