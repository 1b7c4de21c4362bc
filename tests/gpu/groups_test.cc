// Collectives that do not depend on each other reach NCCL as one group.
#include <algorithm>
#include <utility>
#include <vector>

#include "tests/gpu/simulator.h"
#include "tests/support/expect.h"

namespace weft::testing {
namespace {

using Leaves = std::vector<Array>;

template <class F>
auto on_all(F f) {
  return pmap(f, {.axis_name = "i"});
}

/// The groups that each of the GPUs makes in a call that is not the first.
template <class Call>
double groups_of(int gpus, const Call& call) {
  call();
  return static_cast<double>(cost_of(call).nccl_groups) / gpus;
}

template <class Call>
void expect_groups(int expected, int gpus, const Call& call) {
  if (is_simulated() && gpus > 1) EXPECT_EQ(groups_of(gpus, call), expected);
}

Array shifted(const Array& x, const char* axis, int distance) {
  const int count = axis_size(axis);
  std::vector<std::pair<int, int>> routes;
  for (int from = 0; from < count; ++from) {
    routes.emplace_back(from, (from + distance + count) % count);
  }
  return ppermute(x, axis, routes);
}

TEST(Groups, PmeanOfAHundredLeavesIsOne) {
  const int gpus = std::min(device_count(), 2);
  const DType dtypes[] = {f32, bf16, f64, f16};
  Leaves leaves, means;
  for (int i = 0; i < 100; ++i) {
    const Array row = full({1 + i % 3, 2}, i, dtypes[i % 4]);
    leaves.push_back(gpus == 1 ? stack({row}) : stack({row - 1, row + 1}));
    means.push_back(stack(Leaves(gpus, row)));
  }
  const auto f = on_all([](const Leaves& x) { return pmean(x, "i"); });
  expect_groups(1, gpus, [&] { f(leaves); });
  const Leaves results = f(leaves);
  for (int i = 0; i < 100; ++i) EXPECT_TRUE(equals(results[i], means[i])) << i;
}

TEST(Groups, CollectivesOfAllKindsMayShareAnOperandAndBeWrittenApart) {
  NEEDS_DEVICES(2);
  const auto f = on_all([](Array given) {
    const Array x = given * given;
    Array total = 2 * psum(x, "i");
    total = total + pmax(x, "i") + pmin(x.astype(i16), "i");
    total = total + sum(all_gather(x + axis_index("i"), "i"), {.axis = 0});
    return total + shifted(x, "i", 1) + psum_scatter(stack({x, -x}), "i");
  });
  const Array x = array({{1.f, 4.f}, {3.f, 2.f}});
  expect_groups(1, 2, [&] { f(x); });
  EXPECT_TRUE(equals(f(x), array({{20.f + 10 + 11 + 9 + 10, 40.f + 20 + 21 + 4 + 20},
                                  {20.f + 10 + 11 + 1 - 10, 40.f + 20 + 21 + 16 - 20}})));
}

TEST(Groups, ChainsThatAreWrittenOneAfterTheOtherGoSideBySide) {
  NEEDS_DEVICES(2);
  const auto f = on_all([](Leaves leaves) {
    for (Array& x : leaves) x = psum(x - pmax(x, "i"), "i");
    return leaves;
  });
  const Leaves leaves = {array({1., 4.}), array({7, 2}), array({0., 9.})};
  expect_groups(2, 2, [&] { f(leaves); });
  const Leaves results = f(leaves);
  EXPECT_TRUE(equals(results[1], array({-5, -5})));
  EXPECT_TRUE(equals(results[2], array({-9., -9.})));
}

TEST(Groups, EachAxisOfAMeshHasItsOwn) {
  NEEDS_DEVICES(4);
  const auto sums = [](Array x) {
    return stack({psum(x, "x"), psum(x, "y"), pmax(x, "x"), pmax(x, "y")});
  };
  const auto f = pmap(pmap(sums, {.axis_name = "x"}), {.axis_name = "y"});
  const Array x = array({{1, 2}, {4, 8}});
  // The inner pmap gathers its results too.
  expect_groups(2 + 1, 4, [&] { f(x); });
  EXPECT_TRUE(equals(f(x)[1][0], array({12, 5, 8, 4})));
}

TEST(Groups, EachStepOfRule30IsOne) {
  NEEDS_DEVICES(3);
  constexpr int kWidth = 24, kSteps = 7;
  const auto step = [](Array, Array cells) {
    const Array left = concatenate({shifted(cells[slice(-1, none)], "i", 1), cells[slice(0, -1)]});
    const Array either =
        cells | concatenate({cells[slice(1, none)], shifted(cells[slice(0, 1)], "i", -1)});
    return left ^ either;
  };
  const auto f = on_all([&](Array cells) { return fori_loop(0, kSteps, step, cells); });
  const Array start = arange(kWidth) == kWidth / 2;
  Array expected = start;
  for (int i = 0; i < kSteps; ++i) expected = roll(expected, 1) ^ (expected | roll(expected, -1));
  expect_groups(kSteps, 3, [&] { f(start.reshape({3, -1})); });
  EXPECT_TRUE(equals(f(start.reshape({3, -1})).reshape({-1}), expected));
}

Array neighbours(const Array& tile, const char* axis) {
  const Array padded = concatenate(
      {shifted(tile[slice(-1, none)], axis, 1), tile, shifted(tile[slice(0, 1)], axis, -1)});
  return padded[slice(0, -2)] + padded[slice(2, none)];
}

/// The sum of squares of a plate after some steps, given the sum of each cell's four neighbours.
template <class Around>
Array heat_after(int steps, const Array& rate, const Array& start, const Around& around) {
  const auto step = [&](Array u) { return std::pair{u + rate * (around(u) - 4 * u), none}; };
  return sum(square(scan(step, start, none, {.length = steps}).first));
}

TEST(Groups, EachStepOfHeatOnAMeshIsOneAndSoIsEachOfItsGradient) {
  NEEDS_DEVICES(4);
  const Array plate = sin(arange(64.)).reshape({8, 8});
  const Array tiles = swapaxes(plate.reshape({2, 4, 2, 4}), 1, 2);
  const auto on_mesh = [&](int steps) {
    const auto own = [steps](Array rate, Array tile) {
      const auto around = [](Array u) { return neighbours(u, "y") + neighbours(u.T(), "x").T(); };
      return psum(heat_after(steps, rate, tile, around), {"y", "x"});
    };
    const auto all = pmap(pmap(own, {.axis_name = "x", .in_axes = {none, 0}, .out_axes = none}),
                          {.axis_name = "y", .in_axes = {none, 0}, .out_axes = none});
    return [all, &tiles](Array rate) { return all(rate, tiles); };
  };
  const auto slope = jit(grad(on_mesh(5)));

  const auto whole = [&](Array rate) {
    return heat_after(5, rate, plate, [](Array u) {
      const auto rows = [](Array v) { return roll(v, 1, {.axis = 0}) + roll(v, -1, {.axis = 0}); };
      return rows(u) + rows(u.T()).T();
    });
  };
  EXPECT_TRUE(is_close(slope(0.1f), grad(whole)(0.1f), {.rtol = 1e-4}));

  SKIP_UNLESS_SIMULATED();
  const auto groups_for = [](const auto& f) { return groups_of(4, [&] { f(0.1f); }); };
  EXPECT_EQ(groups_for(on_mesh(5)), 5 + 1);
  EXPECT_EQ(groups_for(jit(grad(on_mesh(8)))) - groups_for(slope), 2 * 3);
}

TEST(Groups, TheResultsThatAScanStacksAreOne) {
  NEEDS_DEVICES(2);
  const auto f = on_all([](Array xs) {
    const auto step = [](Array carry, Array x) {
      return std::pair{carry, std::pair{psum(x, "i"), pmax(x[slice(0, 100)], "i")}};
    };
    return scan(step, array(0), xs).second;
  });
  const Array xs = arange(2 * 3 * 200).reshape({2, 3, 200});
  expect_groups(3, 2, [&] { f(xs); });
  const auto [sums, maxima] = f(xs);
  EXPECT_TRUE(equals(sums[0], xs[0] + xs[1]));
  EXPECT_TRUE(equals(maxima[0].T(), xs[1].T()[slice(0, 100)]));
}

}  // namespace
}  // namespace weft::testing
