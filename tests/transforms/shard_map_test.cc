// shard_map. The same computation on whole arrays is the oracle.

#include <utility>
#include <vector>

#include "tests/support/expect.h"

namespace weft::testing {
namespace {

using Function = std::function<Array(const Array&, const Array&)>;

const bool kHasDevices = (set_cpu_device_count(4), true);

class ShardMap : public ::testing::Test {
  void SetUp() override { NEEDS_DEVICES(4); }

 protected:
  static Sharding on(std::vector<Sharding::Split> splits) {
    const std::vector<Device> all = devices();
    return {Mesh({all.begin(), all.begin() + 4}, {{"x", 2}, {"y", 2}}), std::move(splits)};
  }

  static auto product() {
    return shard_map([](Array a, Array b) { return psum(matmul(a, b), "y"); },
                     {.in_shardings = {on({"x", "y"}), on({"y"})}, .out_shardings = {on({"x"})}});
  }

  static Array sample(const Shape& shape) {
    return random::uniform(random::key(shape[0]), shape, {.dtype = f64});
  }
};

TEST_F(ShardMap, TheFunctionSeesBlocksAndNamesTheAxesOfTheMesh) {
  const auto numbered = shard_map(
      [](Array block) {
        EXPECT_EQ(block.shape(), (Shape{1, 2}));
        return block + 10 * axis_index("x") + axis_index("y");
      },
      {.in_shardings = {on({"y", "x"})}, .out_shardings = {on({"y", "x"})}});
  const Array result = numbered(zeros({2, 4}, i32));
  EXPECT_TRUE(equals(result, array({{0, 0, 10, 10}, {1, 1, 11, 11}})));
  EXPECT_EQ(result.sharding(), on({"y", "x"}));
}

TEST_F(ShardMap, SendsOnlyWhatTheFunctionDoes) {
  const Array a = sample({6, 8}), b = sample({8, 3});
  EXPECT_TRUE(is_close(product()(a, b), matmul(a, b), kClose64));
  const auto plan = product().lower(device_put(a, on({"x", "y"})), b).collectives();
  ASSERT_EQ(plan.size(), 1);
  EXPECT_EQ(plan[0].name, "psum");
  EXPECT_EQ(plan[0].bytes, 3 * 3 * 8);
}

TEST_F(ShardMap, NestsInJitLoopsVmapAndDerivatives) {
  const Array a = sample({6, 8}), b = sample({8, 8});
  const auto all_ways = [&](const Function& f) {
    const auto loss = [&](Array x, Array y) {
      return sum(sin(fori_loop(0, 2, [&](Array, Array v) { return f(cos(v), y); }, x)));
    };
    return std::vector<Array>{jit(loss)(a, b), grad(loss)(a, b),
                              jit(grad([&](Array y) { return loss(a, y); }))(b),
                              jvp([&](Array x) { return grad(loss)(x, b); }, a, a).second,
                              vmap(f, {.in_axes = {0, none}})(stack({a, -a}), b)};
  };
  const auto actual = all_ways(product()),
             expected = all_ways([](Array x, Array y) { return matmul(x, y); });
  for (std::size_t i = 0; i < actual.size(); ++i)
    EXPECT_TRUE(is_close(actual[i], expected[i], {1e-10, 1e-10})) << i;
}

TEST_F(ShardMap, AWholeResultCountsOnceInTheGradient) {
  const auto total = shard_map([](Array v) { return psum(sum(v * v), "x"); },
                               {.in_shardings = {on({"x"})}, .out_shardings = {on({})}});
  EXPECT_TRUE(equals(grad(total)(arange(4, f32)), 2 * arange(4, f32)));
}

TEST_F(ShardMap, AShardingCoversAWholeTree) {
  using Pair = std::pair<Array, Array>;
  const auto f =
      shard_map([](Pair both, Array k) { return Pair{both.first * k, pmax(both.second, "x")}; },
                {.in_shardings = {on({"x"}), on({})}, .out_shardings = {on({"x"}), on({})}});
  const auto [scaled, greatest] = f(Pair{arange(4), array({5, 1, 2, 6})}, 3);
  EXPECT_TRUE(equals(scaled, 3 * arange(4)));
  EXPECT_TRUE(equals(greatest, array({5, 6})));
}

TEST_F(ShardMap, MistakesNameTheLine) {
  const ShardMapOptions to_whole{{on({"x"})}, {on({})}}, rows{{on({"x"})}, {on({"x"})}};
  const Array x = ones({4});
  const auto unknown = [](Array v) { return psum(v, "z"); };
  EXPECT_ERROR(shard_map(negative, to_whole)(x), "may differ along mesh axis \"x\"");
  EXPECT_ERROR(shard_map(negative, rows)(ones({5})), "do not divide the 5 of axis 0");
  EXPECT_ERROR(shard_map(negative, {})(x), "give .in_shardings");
  EXPECT_ERROR(shard_map(negative, {{on({}), on({})}, {on({})}})(x), "has 2 entries");
  EXPECT_ERROR(shard_map(negative, {{on({})}, {on({"x", "y"})}})(x), "describes 2 axes");
  EXPECT_ERROR(pmap(shard_map(negative, rows))(ones({2, 4})), "cannot run inside a pmap");
  EXPECT_ERROR(shard_map(pmap(negative), rows)(x), "cannot run inside a shard_map");
  EXPECT_TRUE(throws([&] { shard_map(unknown, rows)(x); }, "unknown axis name \"z\""));
}

}  // namespace
}  // namespace weft::testing
