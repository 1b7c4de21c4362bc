#include "examples/common/batched.h"

#include <stdexcept>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "tests/support/expect.h"

namespace weft::testing {
namespace {

using examples::batched;
using examples::ByRow;

/// Positive whole numbers, so that every way of summing them gives the same bits.
Array rows(int seed, const Shape& shape) {
  return random::randint(random::key(seed), shape, 1, 20).astype(f32);
}

Array linear(const Array& x1, const Array& x2) { return matmul(x1, x2.T()); }

std::vector<Device> first_devices(int count) {
  std::vector<Device> devices = local_devices();
  devices.resize(count);
  return devices;
}

template <class T>
void expect_same_tree(const T& actual, const T& expected) {
  ASSERT_EQ(tree_paths(actual), tree_paths(expected));
  const std::vector<Array> ours = tree_leaves(actual), theirs = tree_leaves(expected);
  for (std::size_t i = 0; i < ours.size(); ++i) EXPECT_TRUE(equals(ours[i], theirs[i])) << i;
}

TEST(Batched, EqualsTheWholeKernelSeriallyInParallelAndBoth) {
  NEEDS_DEVICES(4);
  const Array x1 = rows(0, {12, 5}), x2 = rows(1, {9, 5});
  for (const examples::BatchOptions& options :
       {examples::BatchOptions{.block_size = 3, .devices = first_devices(1)},
        {},
        {.block_size = 3, .devices = first_devices(2)},
        {.block_size = 1},
        {.block_size = 100, .devices = {local_devices()[3], local_devices()[1]}}}) {
    EXPECT_TRUE(equals(batched(linear, options)(x1, x2), linear(x1, x2)));
  }
}

TEST(Batched, TakesX1ForX2AndFewerRowsThanDevices) {
  for (const int count : {1, 3, 8}) {
    const Array x = rows(0, {count, 2});
    EXPECT_TRUE(equals(batched(linear)(x), linear(x, x)));
    EXPECT_TRUE(equals(batched(linear, {.block_size = 1})(x, none), linear(x, x)));
  }
}

TEST(Batched, ShowsTheKernelOneBlockAndReportsEachStripe) {
  NEEDS_DEVICES(2);
  std::vector<Shape> seen;
  std::vector<std::int64_t> done;
  const auto spy = [&](const Array& x1, const Array& x2) {
    seen.insert(seen.end(), {x1.shape(), x2.shape()});
    return linear(x1, x2);
  };
  batched(spy,
          {.block_size = 2, .devices = first_devices(2), .on_progress = [&](std::int64_t count) {
             done.push_back(count);
           }})(rows(0, {12, 5}));
  EXPECT_THAT(seen, ::testing::ElementsAre(Shape{2, 5}, Shape{2, 5}));
  EXPECT_THAT(done, ::testing::ElementsAre(4, 8, 12));
}

struct Input {
  Array position;
  std::vector<Array> features;
};

struct Kernel {
  Array covariance, by_channel;
  ByRow<Array> variance;
  int depth;
};

Kernel first_layer(const Input& a, const Input& b) {
  const auto squares = [](const Input& x) { return sum(square(x.position), {.axis = 1}); };
  return {linear(a.position, b.position),
          einsum("ic,jd->ijcd", a.features[0], b.features[0]),
          {squares(a), squares(b)},
          1};
}

Kernel next_layer(const Kernel& k, const Array& gain) {
  return {gain * k.covariance + outer(k.variance.of_x1, k.variance.of_x2),
          -k.by_channel,
          {k.variance.of_x1 + 1, 2 * k.variance.of_x2},
          k.depth + 1};
}

TEST(Batched, TakesAndGivesTreesAndEarlierKernels) {
  NEEDS_DEVICES(2);
  const Input x1{rows(0, {8, 3}), {rows(1, {8, 2})}}, x2{rows(2, {6, 3}), {rows(3, {6, 4})}};
  const examples::BatchOptions options{.block_size = 2, .devices = first_devices(2)};
  const Kernel first = batched(first_layer, options)(x1, x2);
  expect_same_tree(first, first_layer(x1, x2));
  const Kernel second = batched(next_layer, options).from_kernel(first, array(3.F));
  expect_same_tree(second, next_layer(first, array(3.F)));
  EXPECT_EQ(second.depth, 2);
}

TEST(Batched, SharesExtraArgumentsOrSplitsThemByRow) {
  const auto weighted = [](const Array& x1, const Array& x2, const Array& metric,
                           const ByRow<Array>& weights, double offset) {
    return linear(matmul(x1, metric), x2) * outer(weights.of_x1, weights.of_x2) + offset;
  };
  // The shared argument has as many rows as x1, and must not be split for that.
  const Array x1 = rows(0, {4, 4}), x2 = rows(1, {6, 4}), metric = rows(2, {4, 4});
  const ByRow<Array> weights{rows(3, {4}), rows(4, {6})};
  EXPECT_TRUE(equals(batched(weighted, {.block_size = 2})(x1, x2, metric, weights, 0.5),
                     weighted(x1, x2, metric, weights, 0.5)));
}

TEST(Batched, CanBeDifferentiatedAndCompiled) {
  NEEDS_DEVICES(2);
  const auto in_blocks = batched(linear, {.block_size = 2, .devices = first_devices(2)});
  const Array x = rows(0, {8, 3});
  EXPECT_TRUE(equals(jit(grad([&](Array v) { return sum(square(in_blocks(v))); }))(x),
                     4 * matmul(linear(x, x), x)));
}

TEST(Batched, RefusesRowsThatDoNotDivideOrAgree) {
  NEEDS_DEVICES(4);
  const auto refusal = [](const auto& kernel, const auto&... arguments) -> std::string {
    try {
      kernel(arguments...);
    } catch (const std::invalid_argument& error) {
      return error.what();
    }
    return "";
  };
  const auto in_pairs = batched(linear, {.block_size = 2});
  const auto x = [](int count) { return ones({count, 3}); };
  EXPECT_EQ(refusal(in_pairs, x(6)), "batched: the 6 rows of x1 do not divide among 4 devices");
  EXPECT_EQ(refusal(in_pairs, x(12)),
            "batched: the 12 rows of x1, 3 for each device, do not divide into blocks of 2");
  EXPECT_EQ(refusal(in_pairs, x(8), x(5)),
            "batched: the 5 rows of x2 do not divide into blocks of 2");
  EXPECT_EQ(refusal(in_pairs, x(0)), "batched: x1 is f32[0,3], which has no rows of x1");
  EXPECT_EQ(refusal(batched(linear, {.block_size = 0}), x(4)),
            "batched: a block needs at least one row, not 0");
  EXPECT_EQ(refusal(batched(first_layer), Input{x(4), {x(5)}}),
            "batched: x1.features.0 is f32[5,3], but its axis 0 must count the 4 rows of x1");
  EXPECT_EQ(refusal(batched([](Array a, Array) { return a; }), x(4)),
            "batched: result is f32[1,3], but its axis 1 must count the 4 rows of x2");
}

}  // namespace
}  // namespace weft::testing
