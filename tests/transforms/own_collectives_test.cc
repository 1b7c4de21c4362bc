// What a user's own collective algorithms rely on: `assume_uniform`, virtual ranks, and stepping
// through the ranks.
#include <algorithm>
#include <functional>
#include <numeric>
#include <random>
#include <stdexcept>
#include <utility>
#include <vector>

#include <gmock/gmock.h>

#include "tests/support/expect.h"
#include "weft/core/switches.h"

namespace weft::testing {
namespace {

using ::testing::ElementsAre;
using Function = std::function<Array(const Array&)>;

const bool kHasDevices = (set_cpu_device_count(4), true);

// Each of these maps a function of a scalar over four participants.
Function on_devices(const Function& f, const AxesSpec& out_axes = 0) {
  return pmap(f, {.axis_name = "i", .out_axes = out_axes});
}
Function on_rows(const Function& f, const AxesSpec& out_axes = 0) {
  return vmap(f, {.axis_name = "i", .out_axes = out_axes});
}
Function on_mesh(const Function& f, bool is_whole) {
  const std::vector<Device> all = devices();
  const Mesh mesh({all[0], all[1], all[2], all[3]}, {{"i", 4}});
  const Sharding rows(mesh, {"i"}), whole(mesh, {});
  const Function on_block = [=](const Array& x) {
    return is_whole ? f(x[0]) : f(x[0]).reshape({1});
  };
  return shard_map(on_block, {.in_shardings = {rows}, .out_shardings = {is_whole ? whole : rows}});
}
std::vector<Function> each_way(const Function& f) {
  return {on_devices(f), on_rows(f), jit(on_rows(f)), on_mesh(f, false)};
}
std::vector<Function> each_way_whole(const Function& f) {
  return {on_devices(f, none), on_rows(f, none), jit(on_rows(f, none)), on_mesh(f, true)};
}

Array total(const Array& x) { return psum(x, "i"); }

Array ring_sum(Array x) {
  Array sum = x;
  for (int i = 0; i < 3; ++i) sum += x = pshuffle(x, "i", {3, 0, 1, 2});
  return sum;
}

constexpr Location kClaimLine = Location::current();
Array claimed(const Array& x) { return assume_uniform(x, "i", kClaimLine); }
Array own_total(const Array& x) { return claimed(ring_sum(x)); }

Array sum_if(const Array& predicate, const Array& x) { return cond(predicate, total, negative, x); }

/// Lowers `x` until `measure` of it is no longer positive.
Array converge(const Function& measure, const Array& x) {
  return while_loop([&](Array v) { return measure(v) > 0; }, [](Array v) { return v - 1; }, x);
}

TEST(AssumeUniform, OneHugeElementExcusesNoOther) {
  NEEDS_DEVICES(2);
  const auto claim = [](Array x) { return assume_uniform(x, "i"); };
  const auto whole = pmap(claim, {.axis_name = "i", .out_axes = none});
  EXPECT_TRUE(throws([&] { whole(array({{1.F, 1e8F}, {20.F, 1e8F}})); }, "participants disagree"));
}

TEST(AssumeUniform, ChecksBothPartsOfComplexNumbers) {
  NEEDS_DEVICES(2);
  const auto whole = pmap(claimed, {.axis_name = "i", .out_axes = none});
  EXPECT_TRUE(equals(whole(to_complex(ones({2}), 3)), to_complex(ones({}), 3)));
  EXPECT_TRUE(throws([&] { whole(to_complex(ones({2}), arange(2))); }, "participants disagree"));
}

TEST(AssumeUniform, LetsAResultLeaveWholeOrGuardALoop) {
  NEEDS_DEVICES(4);
  for (const Function& f : each_way_whole(own_total)) EXPECT_TRUE(equals(f(arange(4)), array(6)));
  for (const Function& f : each_way([](Array x) { return converge(own_total, x); })) {
    EXPECT_TRUE(equals(f(arange(4)), array({-2, -1, 0, 1})));
  }
  EXPECT_TRUE(throws([] { on_devices(ring_sum, none)(arange(4)); }, "say so with assume_uniform"));
  EXPECT_ERROR(assume_uniform(ones({2}), "i"), "unknown axis name");
}

TEST(AssumeUniform, SendsNothingAndChangesNothing) {
  NEEDS_DEVICES(4);
  EXPECT_EQ(
      pmap(own_total, {.axis_name = "i", .out_axes = none}).lower(ones({4})).collectives().size(),
      3);
  const Function squared = [](const Array& x) {
    return cond(x > 1, [&] { return claimed(x * x); }, [&] { return claimed(x); });
  };
  const Array x = array({1.f, 2.f, 3.f, 4.f});
  for (const auto map : {on_devices, on_rows}) {
    EXPECT_TRUE(equals(map(squared, 0)(x), x * x));
    EXPECT_TRUE(equals(map(grad(squared), 0)(x), array({1.f, 4.f, 6.f, 8.f})));
  }
}

TEST(AssumeUniform, AFalseClaimNamesItsLineWhereverItFlows) {
  NEEDS_DEVICES(4);
  const auto add_up = [](const Array&, const Array& c) { return total(c); };
  const Function guards[] = {
      [](Array x) { return sum_if(jit(claimed)(x) > 1, x); },
      [&](Array x) { return fori_loop(0, claimed(x), add_up, x); },
      [](Array x) {
        return fori_loop(0, 2, [&](Array, Array c) { return claimed(sum_if(c > 0, x)); }, 0);
      },
  };
  for (const Function& guard : guards) {
    for (const Function& f : each_way(guard)) {
      EXPECT_TRUE(throws([&] { block_until_ready(f(arange(4) - 1)); }, "disagree", kClaimLine));
    }
  }
  const Function steps = [](Array x) {
    return fori_loop(0, claimed(x), [](Array, Array c) { return c + 1.f; }, 0.f);
  };
  for (const Function& f : each_way_whole(steps)) {
    EXPECT_TRUE(throws([&] { block_until_ready(f(arange(4))); }, "disagree", kClaimLine));
    EXPECT_TRUE(equals(f(full({4}, 2)), array(2.f)));
  }
}

TEST(AssumeUniform, AllowsLastBitsInAResultButNotInAPredicate) {
  NEEDS_DEVICES(4);
  const Array close = array({1.f, 1.0000001f, 1.f, 1.f});
  for (const Function& f : each_way_whole(claimed)) {
    EXPECT_TRUE(equals(f(close), array(1.f)));
    EXPECT_TRUE(throws([&] { f(array({NAN, 1.f, 1.f, 1.f})).item<float>(); }, "disagree"));
    EXPECT_TRUE(equals(f(full({4}, NAN)), array(NAN)));
    EXPECT_TRUE(equals(f(full({4}, -INFINITY)), array(-INFINITY)));
    for (const float odd : {1.001f, NAN, INFINITY, -INFINITY}) {
      EXPECT_TRUE(
          throws([&] { f(array({1.f, odd, 1.f, 1.f})).item<float>(); }, "disagree", kClaimLine));
    }
  }
  for (const Function& f : each_way([](Array x) { return sum_if(claimed(x) > 1, x); })) {
    EXPECT_TRUE(throws([&] { block_until_ready(f(close)); }, "disagree", kClaimLine));
  }
}

TEST(AssumeUniform, IsDifferentiatedFromOutside) {
  NEEDS_DEVICES(4);
  const Function f = [](const Array& x) {
    return cond(own_total(x) > 0, [&] { return own_total(x * x); }, [&] { return total(x); });
  };
  const Array x = array({1.f, 2.f, 3.f, 4.f});
  for (const Function& mapped : each_way_whole(f)) EXPECT_TRUE(equals(grad(mapped)(x), 2 * x));
  EXPECT_TRUE(equals(jvp(on_devices(f, none), x, ones({4})).second, array(20.f)));
}

TEST(GroupedSums, AreUniformIfTheyCoverTheAxis) {
  NEEDS_DEVICES(4);
  const GroupOptions near{{{0, 1}, {2, 3}}}, far{{{0, 2}, {3, 1}}};
  const Function two_levels = [&](Array x) { return psum(2 * psum(x, "i", near), "i", far) / 2; };
  const Function in_parts = [&](const Array& x) {
    const Array part = psum_scatter(broadcast_to(x, {2}), "i", {.groups = near.groups});
    return all_gather(psum(part, "i", far), "i", {.groups = near.groups})[1];
  };
  const Array x = array({0.f, 1.f, 2.f, 3.f});
  for (const Function& sum : {two_levels, in_parts}) {
    for (const Function& f : each_way_whole(sum)) EXPECT_TRUE(equals(f(x), array(6.f)));
  }
  for (const Function& f : each_way([&](Array v) { return converge(two_levels, v); })) {
    EXPECT_TRUE(equals(f(x), x - 2));
  }
  const Function twice_near = [&](Array v) { return psum(psum(v, "i", near), "i", near); };
  const Function mixed_in = [&](Array v) { return psum(psum(v, "i", near) + v, "i", far); };
  for (const Function& sum : {twice_near, mixed_in}) {
    for (const Function& f : each_way_whole(sum)) EXPECT_TRUE(throws([&] { f(x); }, "may differ"));
  }
}

// Virtual ranks: three rows on each of four devices.

using Collective = std::function<Array(const Array&, const AxisNames&)>;

auto on_virtual_ranks(const Collective& f, bool is_device_first = true) {
  const AxisNames axes = is_device_first ? AxisNames{"node", "rank"} : AxisNames{"rank", "node"};
  const Function row = [=](const Array& x) { return f(x, axes); };
  return pmap(vmap(row, {.axis_name = "rank"}), {.axis_name = "node"});
}

std::int64_t bytes_of(const Collective& f, const Shape& row, bool is_device_first = true) {
  Shape shape{4, 3};
  for (const std::int64_t extent : row) shape.push_back(extent);
  std::int64_t bytes = 0;
  for (const auto& sent : on_virtual_ranks(f, is_device_first).lower(ones(shape)).collectives()) {
    bytes += sent.bytes;
  }
  return bytes;
}

const ParticipantLists kOnOneDevice{{0, 1, 2}, {3, 4, 5}, {6, 7, 8}, {9, 10, 11}};
const ParticipantLists kAcross{{0, 3, 6, 9}, {1, 4, 7, 10}, {2, 5, 8, 11}};
const ParticipantLists kRagged{{0, 7, 1, 5}, {11, 2, 3, 4}, {6, 8, 10, 9}};

TEST(VirtualRanks, SendOnlyWhatCrosses) {
  NEEDS_DEVICES(4);
  const Collective shift = [](const Array& x, const AxisNames& axes) {
    return pshuffle(x, axes, {11, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10});
  };
  EXPECT_EQ(bytes_of(shift, {100}), 400);
  EXPECT_EQ(bytes_of(shift, {100}, false), 3 * 400);
  EXPECT_EQ(bytes_of([](auto x, auto axes) { return ppermute(x, axes, {{0, 2}}); }, {100}), 0);
  EXPECT_EQ(bytes_of([](auto x, auto axes) { return all_to_all(x, axes); }, {12}), 3 * 12 * 4);
  EXPECT_EQ(bytes_of([](auto x, auto axes) { return psum_scatter(x, axes); }, {12}), 3 * 4);
  EXPECT_EQ(bytes_of([](auto x, auto axes) { return psum(x, axes, {kOnOneDevice}); }, {5}), 0);
  EXPECT_EQ(bytes_of([](auto x, auto axes) { return psum(x, axes, {kAcross}); }, {5}), 3 * 20);
}

/// Element e of participant p is 100 * p + e.
void expect_on_virtual_ranks(const Collective& f, int length,
                             const std::function<std::vector<int>(int)>& expected_for) {
  std::vector<int> expected;
  for (int p = 0; p < 12; ++p) std::ranges::copy(expected_for(p), std::back_inserter(expected));
  const Array x = (100 * arange(12).reshape({12, 1}) + arange(length));
  EXPECT_EQ(on_virtual_ranks(f)(x.reshape({4, 3, -1})).to_vector<int>(), expected);
  const Array strided = on_virtual_ranks(f, false)(swapaxes(x.reshape({3, 4, -1}), 0, 1));
  EXPECT_EQ(swapaxes(strided, 0, 1).to_vector<int>(), expected);
}

TEST(VirtualRanks, GetWhatRealOnesWould) {
  NEEDS_DEVICES(4);
  const std::vector<int> sources{5, -1, 0, 9, 10, 2, 6, 1, -1, 3, 4, 7};
  std::vector<std::pair<int, int>> pairs;
  for (int p = 0; p < 12; ++p) {
    if (sources[p] >= 0) pairs.emplace_back(sources[p], p);
  }
  expect_on_virtual_ranks([&](auto x, auto axes) { return ppermute(x + 1, axes, pairs); }, 1,
                          [&](int p) { return std::vector{std::max(100 * sources[p] + 1, 0)}; });

  for (const ParticipantLists& groups : {ParticipantLists(), kAcross, kRagged}) {
    const std::vector<Dims> lists =
        groups.lists.empty() ? std::vector{Dims::range(0, 12)} : groups.lists;
    const Collective all = [&](const Array& x, const AxisNames& axes) {
      return concatenate({stack({psum(x[0], axes, {groups}), pmax(-1 - x[0], axes, {groups}),
                                 psum_scatter(x, axes, {.groups = groups})}),
                          all_gather(x[0], axes, {.groups = groups}),
                          all_to_all(x, axes, {.groups = groups})});
    };
    expect_on_virtual_ranks(all, lists[0].size(), [&](int p) {
      const Dims& group =
          *std::ranges::find_if(lists, [&](const Dims& g) { return std::ranges::count(g, p); });
      const int place = static_cast<int>(std::ranges::find(group, p) - group.begin());
      const int sum = 100 * static_cast<int>(std::reduce(group.begin(), group.end()));
      std::vector expected{sum, -1 - 100 * static_cast<int>(std::ranges::min(group)),
                           sum + place * group.size()};
      for (const int offset : {0, place}) {
        for (const std::int64_t member : group)
          expected.push_back(100 * static_cast<int>(member) + offset);
      }
      return expected;
    });
  }
}

TEST(VirtualRanks, AreUniformAfterGroupsThatCoverThem) {
  NEEDS_DEVICES(4);
  const Function two_levels = [](const Array& x) {
    return psum(psum(x, {"node", "rank"}, {kOnOneDevice}), {"node", "rank"}, {kAcross});
  };
  const auto whole = pmap(vmap(two_levels, {.axis_name = "rank", .out_axes = none}),
                          {.axis_name = "node", .out_axes = none});
  EXPECT_TRUE(equals(whole(arange(12).reshape({4, 3})), array(66)));
}

class Stepping : public ::testing::Test {
  void SetUp() override {
    NEEDS_DEVICES(4);
    detail::switches().disable_jit = true;
  }
  void TearDown() override { detail::switches().disable_jit = false; }
};

TEST_F(Stepping, ShowsEachRankItsValuesInOrder) {
  std::vector<int> seen;
  const Function f = [&](Array x) {
    seen.push_back(x.item<int>());
    x = pshuffle(x, "i", {1, 2, 3, 0});
    seen.push_back(x.item<int>());
    return x + psum(axis_index("i").item<int>(), "i");
  };
  for (const Function& mapped : {on_devices(f), on_mesh(f, false)}) {
    seen.clear();
    EXPECT_TRUE(equals(mapped(10 * arange(4)), array({16, 26, 36, 6})));
    EXPECT_THAT(seen, ElementsAre(0, 10, 20, 30, 10, 20, 30, 0));
  }
  EXPECT_TRUE(equals(on_devices(own_total, none)(arange(4)), array(6)));
  EXPECT_TRUE(throws([] { on_devices(claimed, none)(arange(4)); }, "out_axes cannot be none"));
}

TEST_F(Stepping, Nests) {
  const Function f = [](Array x) {
    for (int trip = 0; trip < axis_index("j").item<int>(); ++trip) x = total(x);
    return x + 100 * psum(x, {"j", "i"});
  };
  const Array x = array({{1, 2}, {3, 4}});
  EXPECT_TRUE(
      equals(on_devices(pmap(f, {.axis_name = "j"}))(x), array({{1601, 1606}, {1603, 1606}})));
  const Function both = [](const Array& v) { return psum(v, {"i", "j"}); };
  EXPECT_TRUE(equals(on_devices(vmap(both, {.axis_name = "j"}))(x), full({2, 2}, 10)));
  EXPECT_TRUE(equals(on_devices(checkpoint(pmap(both, {.axis_name = "j"})))(x), full({2, 2}, 10)));
}

TEST_F(Stepping, DifferentiatesInsideAndOutside) {
  const Function f = checkpoint([](const Array& x) {
    const auto step = [](const Array&, const Array& c) { return sum_if(total(c) > 0, c); };
    return fori_loop(0, 2, step, x * x);
  });
  const Array x = array({1.f, 2.f, 3.f, 4.f});
  EXPECT_TRUE(equals(on_devices(grad(f))(x), 32 * x));
  EXPECT_TRUE(equals(grad([&](Array v) { return sum(on_devices(f)(v)); })(x), 32 * x));
}

TEST_F(Stepping, NeverHangs) {
  const Function one_throws = [](const Array& x) {
    if (total(x) + x == 8) throw std::domain_error("no");
    return total(x);
  };
  EXPECT_THROW(on_devices(one_throws)(arange(4)), std::domain_error);
  EXPECT_THROW(on_devices(pmap(one_throws))(array({{2, 0}, {4, 1}})), std::domain_error);
  const Function one_leaves = [](const Array& x) { return sum_if(x != 2, x); };
  EXPECT_TRUE(throws([&] { on_devices(one_leaves)(arange(4)); }, "rank 2 never reaches it"));
  const Function two_ways = [](const Array& x) { return x < 3 ? total(x) : pmax(x, "i"); };
  EXPECT_TRUE(throws([&] { on_devices(two_ways)(arange(4)); }, "rank 0 is in a different psum"));
  const Function crosswise = [](const Array& x) { return psum(x, x == 0 || x == 3 ? "i" : "j"); };
  const Function nested = on_devices(pmap(crosswise, {.axis_name = "j"}));
  EXPECT_TRUE(throws([&] { nested(arange(4).reshape({2, 2})); }, "never reaches it"));
  EXPECT_TRUE(equals(on_devices(total)(arange(4)), full({4}, 6)));
}

}  // namespace
}  // namespace weft::testing
