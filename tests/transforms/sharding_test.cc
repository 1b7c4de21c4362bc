// `jit` and eager operations on arrays that are split over a mesh: what travels, and where results
// lie. The unsplit program is the oracle for values.

#include <algorithm>
#include <cmath>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "tests/support/expect.h"
#include "weft/runtime/buffer.h"

namespace weft::testing {
namespace {

using Arrays = std::vector<Array>;
using Function = std::function<Array(const Array&)>;
using Pair = std::pair<Array, Array>;

const bool kHasDevices = (set_cpu_device_count(64), true);

Mesh line_of(int count) {
  const std::vector<Device> all = devices();
  return {{all.begin(), all.begin() + count}, {{"x", count}}};
}
Sharding rows(int count = 4) { return {line_of(count), {"x"}}; }
Sharding columns() { return {line_of(4), {none, "x"}}; }
Sharding whole() { return {line_of(4), {}}; }
Sharding tiles() { return {Mesh(line_of(4).devices(), {{"x", 2}, {"y", 2}}), {"x", "y"}}; }

class Sharded : public ::testing::Test {
  void SetUp() override { NEEDS_DEVICES(4); }
};

/// Distinct values that follow no pattern.
Array sample(const Shape& shape) { return random::uniform(random::key(shape.size()), shape) - 0.5; }

/// As in "ppermute 2048, psum 4 x 10".
std::string plan_of(const Lowered& lowered) {
  std::vector<std::string> items;
  for (const auto& each : lowered.collectives()) {
    items.push_back(fmt::format("{} {}{}", each.name, each.bytes,
                                each.count == 1 ? "" : fmt::format(" x {}", each.count)));
  }
  std::ranges::sort(items);
  std::string text;
  for (const std::string& item : items) text += (text.empty() ? "" : ", ") + item;
  return text;
}

/// Checks the values of `f` for the split arguments, and gives its plan.
std::string checked_plan(const std::function<Arrays(const Arrays&)>& f, const Arrays& arguments) {
  const auto compiled = jit(f);
  const Arrays actual = compiled(arguments), expected = compiled(device_put(arguments, Device()));
  for (std::size_t i = 0; i < actual.size(); ++i)
    EXPECT_TRUE(is_close(actual[i], expected[i], {1e-4, 1e-4})) << i;
  return plan_of(compiled.lower(arguments));
}

std::string plan_of(const Function& f, const Shape& shape, const Sharding& sharding = rows()) {
  return checked_plan([&](const Arrays& x) { return Arrays{f(x[0])}; },
                      {device_put(sample(shape), sharding)});
}

Array laplacian(const Array& p) {
  const auto inner = slice(1, -1), before = slice(0, -2), after = slice(2, none);
  return p[{before, inner}] + p[{after, inner}] + p[{inner, before}] + p[{inner, after}] -
         4 * p[{inner, inner}];
}
Function heat(const char* mode) {
  return [mode](const Array& u) { return u + 0.2 * laplacian(pad(u, {1, 1}, {.mode = mode})); };
}
Array heat_in_place(const Array& u) {
  return u.at({slice(1, -1), slice(1, -1)}).add(0.2 * laplacian(u));
}
Function gradient_of(const Function& f) {
  return grad([f](const Array& u) { return sum(square(f(u))); });
}

constexpr const char* kTwoRows = "ppermute 2048, ppermute 2048";
constexpr const char* kFourRows = "ppermute 2048, ppermute 2048, ppermute 2048, ppermute 2048";

TEST_F(Sharded, Rule30SendsOneCellEachWay) {
  const auto by_roll = jit([](Array c) { return roll(c, 1) ^ (c | roll(c, -1)); });
  const auto by_slices = jit([](Array c) {
    const Array padded = concatenate({c[slice(-1, none)], c, c[slice(0, 1)]});
    return padded[slice(0, -2)] ^ (c | padded[slice(2, none)]);
  });
  for (const int width : {40, 42, 5}) {
    std::vector<bool> expected(width);
    expected[width / 2] = true;
    Array a = device_put(arange(width) == width / 2, rows()), b = a;
    EXPECT_EQ(plan_of(by_roll.lower(a)), "ppermute 1, ppermute 1");
    EXPECT_EQ(plan_of(by_slices.lower(a)), "ppermute 1, ppermute 1");
    for (int step = 0; step < 30; ++step) {
      const std::vector<bool> old = expected;
      for (int i = 0; i < width; ++i)
        expected[i] = old[(i + width - 1) % width] != (old[i] || old[(i + 1) % width]);
      a = by_roll(a);
      b = by_slices(std::move(b));
    }
    EXPECT_EQ(a.to_vector<bool>(), expected);
    EXPECT_EQ(b.to_vector<bool>(), expected);
    EXPECT_EQ(a.sharding(), rows());
  }
}

TEST_F(Sharded, HeatSendsOneRowEachWayWithEveryKindOfBorder) {
  for (const char* mode : {"constant", "wrap", "edge", "reflect", "symmetric"}) {
    EXPECT_EQ(plan_of(heat(mode), {512, 512}), kTwoRows) << mode;
    EXPECT_EQ(plan_of(heat(mode), {30, 512}), kTwoRows) << mode;
    EXPECT_EQ(plan_of(heat(mode), {512, 30}, columns()), kTwoRows) << mode;
    EXPECT_EQ(plan_of(gradient_of(heat(mode)), {32, 512}), kFourRows) << mode;
  }
  EXPECT_EQ(plan_of(heat_in_place, {510, 512}), kTwoRows);
  EXPECT_EQ(plan_of(gradient_of(heat_in_place), {32, 512}), kFourRows);
}

TEST_F(Sharded, WideAndDiagonalStencilsSendTheSameBack) {
  const Function wide = [](Array u) {
    const Array p = pad(u, {{2, 2}, {0, 0}}, {.mode = "reflect"});
    return p[slice(4, none)] + p[slice(0, -4)];
  };
  EXPECT_EQ(plan_of(gradient_of(wide), {64, 256}), kFourRows);
  const Function nine_points = [](Array u) {
    Array total = 0;
    for (int k = 0; k < 9; ++k)
      total += roll(roll(u, k / 3 - 1, {.axis = 0}), k % 3 - 1, {.axis = 1});
    return total;
  };
  EXPECT_EQ(plan_of(gradient_of(nine_points), {32, 512}), kFourRows);
}

TEST_F(Sharded, TheGradientOfWhatOneSensorReadsIsSplit) {
  const auto read = [](Array u) { return Pair{heat("wrap")(u), u[{5, 5}]}; };
  const Function slope =
      gradient_of([&](Array u) { return scan(read, u, none, {.length = 10}).second; });
  EXPECT_EQ(plan_of(slope, {32, 8}),
            "ppermute 32 x 10, ppermute 32 x 10, ppermute 32 x 10, ppermute 32 x 10, psum 4 x 10");
  EXPECT_EQ(jit(slope)(device_put(ones({32, 8}), rows())).sharding(), rows());
}

TEST_F(Sharded, OnlyCandidatesForTheGreatestTravel) {
  const auto greatest = [](const Arrays& a) { return tree_leaves(top_k(a[0], 3)); };
  const Array x = floor(sample({2, 1001}) * 100).at({0, 900}).set(NAN).at(1).set(-INFINITY);
  EXPECT_EQ(checked_plan(greatest, {device_put(x, columns())}),
            "all_gather 96, all_gather 96, psum 24");
}

TEST_F(Sharded, TilesTradeBordersButNoCorners) {
  EXPECT_EQ(plan_of(heat("wrap"), {16, 24}, tiles()),
            "ppermute 32, ppermute 32, ppermute 48, ppermute 48");
  // With two devices and no wrapping, one exchange serves both directions.
  EXPECT_EQ(plan_of(heat("constant"), {16, 24}, tiles()), "ppermute 32, ppermute 48");
}

TEST_F(Sharded, BoundaryConditionsSendNothing) {
  EXPECT_EQ(plan_of([](Array u) { return u.at(0).set(u[1]).at(-1).set(0); }, {32, 8}), "");
  EXPECT_EQ(plan_of([](Array u) { return u.at(slice(none, none, 2)).add(u[slice(1, none, 2)]); },
                    {32, 8}),
            "");
  EXPECT_EQ(
      plan_of([](Array u) { return concatenate({-u[slice(0, 1)], u[slice(1, none)]}); }, {32, 8}),
      "");
}

TEST_F(Sharded, FluxesBetweenCellsNeedNoSecondExchange) {
  const auto step = [](Array u) {
    return u - diff(square(diff(pad(u, {1, 1}, {.mode = "wrap"}))));
  };
  EXPECT_EQ(plan_of(step, {64}), "ppermute 4, ppermute 4");
}

TEST_F(Sharded, OnlyTheColumnThatIsReadTravels) {
  EXPECT_EQ(plan_of([](Array u) { return roll(u[{slice(), 3}], 1); }, {32, 100}), "ppermute 4");
  EXPECT_EQ(plan_of([](Array u) { return u[{20, 3}]; }, {32, 100}), "psum 4");
}

TEST_F(Sharded, ConvolutionsAndPoolsSendHalos) {
  const Array kernel = sample({3, 3, 2, 2});
  const Function conv = [&](Array x) { return nn::conv(x, kernel, {.padding = "same"}); };
  EXPECT_EQ(plan_of(conv, {1, 30, 8, 2}, columns()), "ppermute 64, ppermute 64");
  const auto both = [](const Arrays& x) {
    return grad([](Arrays y) { return sum(square(nn::conv(y[0], y[1], {.padding = "same"}))); })(x);
  };
  EXPECT_EQ(checked_plan(both, {device_put(sample({1, 32, 8, 2}), columns()), kernel}),
            "ppermute 64, ppermute 64, ppermute 64, ppermute 64, psum 144");
  EXPECT_EQ(plan_of(gradient_of([](Array x) { return nn::max_pool(x, {2, 2}, {.stride = 2}); }),
                    {32, 8, 2}),
            "");
  EXPECT_EQ(
      plan_of([](Array x) { return nn::avg_pool(x, {3, 3}, {.padding = "same"}); }, {32, 8, 2}),
      "ppermute 64, ppermute 64");
}

TEST_F(Sharded, GradientsOfConvolutionsMultiplyNothingBeyondTheEnds) {
  const auto both = jit(grad([](Pair p) { return sum(nn::conv(p.first, p.second)); }));
  const Array x = ones({9, 1}).at(8).set(INFINITY), kernel = array({INFINITY, 2.F, 1.F});
  const auto [for_x, for_kernel] = both(Pair(device_put(x, rows()), kernel.reshape({3, 1, 1})));
  EXPECT_TRUE(equals(ravel(for_x), full({9}, INFINITY).at(7).set(3).at(8).set(1)));
  EXPECT_TRUE(equals(ravel(for_kernel), array({7.F, 7.F, INFINITY})));
}

TEST_F(Sharded, FoldsAlongTheSplitAxisSendTheirResults) {
  EXPECT_EQ(plan_of([](Array x) { return mean(x); }, {30, 7}), "psum 4");
  EXPECT_EQ(plan_of([](Array x) { return sum(x); }, {30, 7}, tiles()), "psum 4");
  EXPECT_EQ(plan_of([](Array x) { return nn::softmax(x); }, {3, 1001}, columns()),
            "pmax 12, psum 12");
  EXPECT_EQ(plan_of([](Array x) { return cumsum(x, {.axis = 0}); }, {1001, 3}), "psum_scatter 12");
  EXPECT_EQ(plan_of([](Array x) { return sort(x, {.axis = 0}); }, {32, 8}), "all_to_all 256");
}

TEST_F(Sharded, SumsOfHalvesTravelInF32) {
  const Array x =
      device_put(array({6e4, 6e4, 6e4, 6e4, -6e4, -6e4, -6e4, -59968.}).astype(f16), rows());
  EXPECT_EQ(jit([](Array v) { return sum(v); })(x).item<float>(), 32);
}

TEST_F(Sharded, TwoLayersThatAreSplitInsideTakeOneSum) {
  const auto layers = [](const Arrays& a) {
    return Arrays{matmul(nn::relu(matmul(a[0], a[1])), a[2]) + 1};
  };
  EXPECT_EQ(checked_plan(layers, {sample({16, 16}), device_put(sample({16, 16}), columns()),
                                  device_put(sample({16, 16}), rows())}),
            "psum 1024");
}

TEST_F(Sharded, ATableStaysWhereItIs) {
  const Array table = device_put(sample({1001, 8}), rows()),
              tokens = array({0, 1000, 7, 500, 7, 251, 250, 3});
  const auto look_up = [](const Arrays& a) { return Arrays{a[0][a[1]]}; };
  EXPECT_EQ(checked_plan(look_up, {table, tokens}), "psum 256");
  EXPECT_EQ(checked_plan(look_up, {table, device_put(tokens, rows())}),
            "all_gather 32, psum_scatter 64");
  const auto slope = jit(grad([](Array t, Array i) { return sum(square(t[i])); }));
  EXPECT_EQ(plan_of(slope.lower(table, tokens)), "psum 256");
  EXPECT_EQ(slope(table, tokens).sharding(), rows());
  EXPECT_TRUE(equals(jit([](Array t) { return t[array({5})]; })(device_put(-zeros({8}), rows())),
                     -zeros({1})));
}

Array deep_loss(const Arrays& weights, Array x) {
  for (const Array& w : weights) x = tanh(matmul(x, w));
  return mean(square(x));
}

TEST_F(Sharded, SplitWeightsAreGatheredForEachUseAndTheirGradientsScattered) {
  const Arrays all =
      device_put(Arrays{sample({32, 16}), sample({16, 8}), sample({12, 32})}, rows());
  const auto slopes = [](const Arrays& a) { return grad(deep_loss)(Arrays{a[0], a[1]}, a[2]); };
  EXPECT_EQ(checked_plan(slopes, all),
            "all_gather 2048, all_gather 512, all_gather 512, psum_scatter 128, psum_scatter 512");
  EXPECT_EQ(jit(slopes)(all)[1].sharding(), rows());
}

std::int64_t planned_bytes(const Lowered& lowered) {
  const std::string report = lowered.report();
  return std::stoll(report.substr(report.find("planned bytes: ") + 15));
}

TEST_F(Sharded, AnOptimisersMomentsAreSplitAsItsParameters) {
  const auto state =
      optim::adam(0.1).init(Arrays{device_put(sample({32, 16}), rows()), sample({3})});
  EXPECT_EQ(state.first_moment->at(0).sharding(), rows());
  EXPECT_EQ(state.second_moment->at(0).sharding(), rows());
  EXPECT_FALSE(state.first_moment->at(1).sharding());
}

TEST_F(Sharded, AGradientThatIsClippedIsScatteredToo) {
  const auto step = [](const Arrays& a) {
    const Array slope = optim::clip_by_global_norm(grad(deep_loss)(Arrays{a[0]}, a[1]), 0.01)[0];
    return Arrays{a[0] - slope};
  };
  const std::string plan =
      checked_plan(step, device_put(Arrays{sample({32, 16}), sample({12, 32})}, rows()));
  EXPECT_NE(plan.find("psum_scatter 512"), std::string::npos) << plan;
  EXPECT_EQ(plan.find("psum 2048"), std::string::npos) << plan;
}

TEST_F(Sharded, ASplitVocabularyIsNeverWholeInTheGradient) {
  const auto slope = jit(grad(
      [](Array logits, Array ids) { return sum(take_along_axis(nn::log_softmax(logits), ids)); }));
  const Array logits = sample({32, 1000}), ids = 31 * arange(32).reshape({32, 1});
  EXPECT_TRUE(is_close(slope(device_put(logits, columns()), ids), slope(logits, ids)));
  EXPECT_LT(planned_bytes(slope.lower(device_put(logits, columns()), ids)),
            logits.type().bytes() * 3 / 4);
}

TEST_F(Sharded, PartialSumsAreCombinedAfterALoop) {
  const auto accumulate = [](const Arrays& a) {
    const auto step = [&](Array total, Array batch) {
      return Pair{total + grad(deep_loss)(Arrays{a[0]}, batch)[0], mean(batch)};
    };
    const auto [total, means] = scan(step, zeros_like(a[0]), a[1]);
    return Arrays{total, means};
  };
  EXPECT_EQ(checked_plan(accumulate, {sample({8, 4}), device_put(sample({10, 12, 8}), columns())}),
            "psum 128, psum 40");
}

TEST_F(Sharded, LoopsCountTheirTripsAndSendTheirConstantsOnce) {
  const auto diffuse = [](const Arrays& a) {
    return Arrays{
        fori_loop(0, 10, [&](Array, Array u) { return roll(u, 1) * roll(a[1], 2); }, a[0])};
  };
  EXPECT_EQ(checked_plan(diffuse, device_put(Arrays(2, sample({32})), rows())),
            "ppermute 4 x 10, ppermute 8");
}

TEST_F(Sharded, RowsOfAMappedLoopDoNotWaitForEachOther) {
  const auto halve = [](Array x) {
    return while_loop([](Array v) { return abs(v) > 0.01; }, [](Array v) { return v / 2; }, x);
  };
  EXPECT_EQ(plan_of(vmap(halve), {30}), "");
  const auto all_rows = [](Array x) {
    return while_loop([](Array v) { return max(v) > 0.01; }, [](Array v) { return v / 2; }, x);
  };
  EXPECT_EQ(plan_of(all_rows, {30}), "pmax 4");
}

TEST_F(Sharded, RandomNumbersKeepTheirBits) {
  const auto noisy = jit([](Array x, Array key) { return x + random::normal(key, x.shape()); });
  for (const Sharding& sharding : {rows(), columns(), tiles()}) {
    const Array x = device_put(zeros({10, 7}), sharding);
    EXPECT_TRUE(equals(noisy(x, random::key(3)), noisy(zeros({10, 7}), random::key(3))));
    EXPECT_EQ(plan_of(noisy.lower(x, random::key(3))), "");
  }
}

TEST_F(Sharded, UnevenBlocksShowOnlyTheirRows) {
  const Array x = device_put(arange(5), rows());
  EXPECT_TRUE(equals(x.shards()[2], array({4})));
  EXPECT_EQ(x.shards()[3].shape(), Shape{0});
  for (const int extent : {0, 1, 3}) {
    const Array y = jit([](Array v) { return v + 1; })(device_put(arange(extent), rows()));
    EXPECT_TRUE(equals(y, arange(1, extent + 1)));
    if (extent > 0) EXPECT_EQ(y.sharding(), rows());
  }
}

TEST_F(Sharded, EagerResultsStaySplit) {
  for (const int extent : {10, 10001}) {
    const Array plain = sample({extent, 3}), x = device_put(plain, rows());
    for (const Function& f : std::vector<Function>{
             [](Array v) { return v * 2 + 1; }, [](Array v) { return roll(v, 5, {.axis = 0}); },
             [](Array v) { return nn::softmax(v, {.axis = 0}); },
             grad([](Array v) { return sum(sin(v)); })}) {
      EXPECT_TRUE(is_close(f(x), f(plain)));
      EXPECT_EQ(f(x).sharding(), rows());
    }
    EXPECT_EQ(x.T().sharding(), columns());
    EXPECT_EQ((sum(x) + 1).sharding(), whole());
    EXPECT_FALSE(plain.sharding());
  }
}

TEST_F(Sharded, SoDoZerosLikeThemAndDefaultFloatsThatMeetF64) {
  const Array x = device_put(linspace(0, 1, 10), rows());
  EXPECT_EQ(zeros_like(x).sharding(), rows());
  EXPECT_TRUE(equals(full_like(x, 3, i32), full({10}, 3)));
  const Array wide = x * ones({}, f64);
  EXPECT_EQ(wide.sharding(), rows());
  EXPECT_TRUE(equals(wide, linspace(0, 1, 10) * ones({}, f64)));
}

TEST_F(Sharded, ReshardWorksEagerlyAndUnderEveryTransformation) {
  const Array plain = sample({10, 6}), x = device_put(plain, rows());
  const Function turn = [](Array v) { return reshard(sin(v), columns()); };
  for (const Function& f : {turn, Function(jit(turn))}) {
    EXPECT_TRUE(is_close(f(x), sin(plain)));
    EXPECT_EQ(f(x).sharding(), columns());
    EXPECT_EQ(f(plain).sharding(), columns());
    EXPECT_TRUE(is_close(grad([&](Array v) { return sum(f(v)); })(x), cos(plain)));
    EXPECT_EQ(vmap(f)(stack({plain, plain})).sharding(), Sharding(line_of(4), {none, none, "x"}));
  }
  EXPECT_EQ(plan_of(jit(turn).lower(x)), "all_to_all 96");
  EXPECT_EQ(Sharding(line_of(4), {"x", none}), rows());
  EXPECT_EQ(format_as(columns()), "{none, x} on {x: 4}");
  EXPECT_ERROR(reshard(ones({3}), columns()), "describes 2 axes");
}

TEST_F(Sharded, ArraysOnOtherMeshesAndRowsOfAPmapCombine) {
  const Array plain = sample({4, 6}), x = device_put(plain, rows());
  EXPECT_TRUE(equals(x + device_put(plain, tiles()), 2 * plain));
  EXPECT_TRUE(equals(jit([](Array a, Array b) { return a + b; })(device_put(plain, rows(3)), x),
                     2 * plain));
  EXPECT_TRUE(equals(x + pmap(negative)(x), zeros_like(plain)));
  const auto hop =
      jit([](Array v) { return reshard(pmap(negative)(reshard(v, tiles()) * 2), rows(3)) + 1; });
  EXPECT_TRUE(equals(hop(x), 1 - 2 * plain));
  EXPECT_EQ(hop(x).sharding(), rows(3));
}

TEST_F(Sharded, EffectsHappenOnceAndChecksIgnoreSpareRows) {
  const Array x = device_put(arange(1, 6), rows());
  ::testing::internal::CaptureStdout();
  block_until_ready(jit([](Array v) {
    debug_print("{}", v);
    return v;
  })(x));
  EXPECT_EQ(::testing::internal::GetCapturedStdout(), format_as(arange(1, 6)) + "\n");
  const auto positive = jit([](Array v) { return ir::kCheck({"not positive"})({v > 0}), v; });
  EXPECT_TRUE(equals(positive(x), arange(1, 6)));
  EXPECT_TRUE(throws([&] { positive(5 - x); }, "not positive"));
}

TEST_F(Sharded, ThePlanNamesLinesAndReasons) {
  const int line = __LINE__ + 1;
  const auto shift = jit([](Array v) { return roll(v, 1); });
  const Lowered lowered = shift.lower(device_put(ones({8}), rows()));
  ASSERT_EQ(lowered.collectives().size(), 1);
  EXPECT_EQ(lowered.collectives()[0].location.line(), line);
  EXPECT_NE(lowered.report().find(fmt::format(
                "ppermute over x of 4 bytes, once, for {}:{}: a halo of 1 along axis 0 of f32[8]",
                __FILE__, line)),
            std::string::npos);
  EXPECT_EQ(
      plan_of(pmap([](Array v) { return psum(v, "i"); }, {.axis_name = "i"}).lower(ones({2, 3}))),
      "psum 12");
}

TEST_F(Sharded, CodeDoesNotGrowWithTheDevicesAndMemoryFalls) {
  NEEDS_DEVICES(64);
  const auto steps = jit([](Array u) { return heat("wrap")(heat("constant")(u)); });
  const auto on = [&](int count) {
    return steps.lower(device_put(zeros({4096, 512}), rows(count)));
  };
  EXPECT_LT(on(64).mlir().size(), 1.2 * on(4).mlir().size());
  EXPECT_LT(planned_bytes(on(64)), planned_bytes(on(4)) / 12);
}

TEST_F(Sharded, GatheredWeightsAreNotKeptForTheBackwardPass) {
  const Arrays weights(16, device_put(zeros({512, 512}), rows()));
  const Lowered lowered = jit(grad(deep_loss)).lower(weights, device_put(zeros({8, 512}), rows()));
  EXPECT_LT(planned_bytes(lowered), 4 * weights[0].type().bytes());
}

TEST_F(Sharded, AnArgumentThatIsMovedInGivesUpItsBlocks) {
  const auto step = jit([](Array v) { return v + 1; });
  Array x = step(device_put(zeros({10000}), rows()));
  const std::int64_t before = runtime::allocated_bytes();
  x = step(std::move(x));
  EXPECT_EQ(runtime::allocated_bytes(), before);
  EXPECT_TRUE(equals(x, full({10000}, 2.F)));
}

}  // namespace
}  // namespace weft::testing
