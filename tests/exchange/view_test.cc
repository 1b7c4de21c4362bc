// Reading an array's elements with `view` and `copy_to`.

#include <array>
#include <complex>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include <gmock/gmock.h>

#include "tests/support/expect.h"

namespace weft::testing {
namespace {

using ::testing::ElementsAre;

Array on_cpu(const Array& x) { return device_put(x, local_devices("cpu")[0]); }

TEST(View, ShowsTheElementsWhereTheyLie) {
  const Array x = on_cpu(array({{1., 2.}, {3., 4.}}));
  static_assert(std::is_same_v<decltype(x.view<double>()), std::span<const double>>);
  EXPECT_THAT(x.view<double>(), ElementsAre(1, 2, 3, 4));
  EXPECT_EQ(x.view<double>().data(), x.reshape({4}).view<double>().data());
  EXPECT_THAT((x > 2).view<bool>(), ElementsAre(false, false, true, true));
  EXPECT_EQ(to_complex(x, -x).view<std::complex<double>>()[1], std::complex(2., -2.));
  EXPECT_TRUE(x[slice(0)].view<double>().empty());
}

TEST(View, ReadsBareNumbersAndLargeResults) {
  const Array number = 2.5;
  EXPECT_THAT(number.view<double>(), ElementsAre(2.5));
  EXPECT_THAT(Array(3).view<int>(), ElementsAre(3));
  const Array large = on_cpu(arange(100'000)) * 2;
  EXPECT_EQ(large.view<int>().back(), 199'998);
}

TEST(View, KeepsATemporaryAliveAndUnchanged) {
  const auto next = jit([](Array x) { return x + 1; });
  Array x = next(on_cpu(zeros({1000}, f64)));
  const auto held = next(x).view<double>();
  const auto moved = Array(x).view<double>();
  for (int i = 0; i < 3; ++i) x = next(std::move(x));
  EXPECT_EQ(held[999], 2);
  EXPECT_EQ(moved[999], 1);
}

TEST(View, ReadsValuesUnderGradButNotUnderJit) {
  const auto f = [](Array x) { return x[0] * x.view<double>()[1]; };
  const Array x = on_cpu(array({2., 3.}));
  EXPECT_TRUE(equals(grad(f)(x), array({3., 0.})));
  EXPECT_TRUE(throws([&] { jit(f)(x); }, "is traced by jit"));
}

TEST(View, RefusesWhatWouldNeedACopy) {
  const Array x = on_cpu(zeros({4}));
  EXPECT_ERROR(x.view<double>(), "f32[4] cannot be viewed as f64");
  EXPECT_ERROR(Array(1).view<float>(), "cannot be viewed as f32");
  EXPECT_ERROR(Array().view<float>(), "has no value");
  if (Device().platform() == "cuda") {
    EXPECT_ERROR(array({1.f}).view<float>(), "is on cuda:0");
    EXPECT_ERROR(zeros({100'000}).view<float>(), "is on cuda:0");
  }
}

TEST(View, TakesAReplicatedArrayButNotASplitOne) {
  if (local_devices("cpu").size() < 2) GTEST_SKIP() << "it needs 2 devices";
  const Mesh mesh({local_devices("cpu")[0], local_devices("cpu")[1]}, {{"x", 2}});
  const Array split = device_put(arange(3), Sharding(mesh, {"x"}));
  EXPECT_ERROR(split.view<int>(), "is split over devices");
  EXPECT_THAT(split.shards()[1].view<int>(), ElementsAre(2));
  EXPECT_THAT(device_put(arange(3), Sharding(mesh, {})).view<int>(), ElementsAre(0, 1, 2));
}

TEST(CopyTo, FillsSpansAndContainers) {
  const Array x = jit([](Array y) { return y.T(); })(array({{1., 2.}, {3., 4.}}));
  std::vector<double> longer(6, -1);
  x.copy_to(std::span(longer).subspan(1, 4));
  EXPECT_THAT(longer, ElementsAre(-1, 1, 3, 2, 4, -1));
  std::array<float, 4> floats = {};
  x.copy_to(floats);
  EXPECT_THAT(floats, ElementsAre(1, 3, 2, 4));
  int one[1] = {};
  Array(7).copy_to(std::span(one));
  EXPECT_EQ(one[0], 7);
  zeros({0}).copy_to(std::span<float>());
}

TEST(CopyTo, GathersASplitArray) {
  NEEDS_DEVICES(2);
  const Mesh mesh({devices()[0], devices()[1]}, {{"x", 2}});
  std::vector<int> target(3);
  device_put(arange(3), Sharding(mesh, {"x"})).copy_to(target);
  EXPECT_THAT(target, ElementsAre(0, 1, 2));
}

TEST(CopyTo, RefusesAnotherSizeAndValuesThatDoNotFit) {
  std::vector<std::uint8_t> target(2, 9);
  EXPECT_ERROR(arange(3).copy_to(target), "i32[3] has 3 elements, but the target has 2");
  EXPECT_ERROR(array({1, 300}).copy_to(target), "300 does not fit in u8");
  EXPECT_THAT(target, ElementsAre(9, 9));
}

}  // namespace
}  // namespace weft::testing
