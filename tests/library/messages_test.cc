// The log of messages and its predictions, against the closed forms of the textbook algorithms.

#include <algorithm>
#include <cmath>
#include <functional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <gmock/gmock.h>

#include "tests/support/expect.h"
#include "tests/support/files.h"

namespace weft::testing {
namespace {

using ::testing::ElementsAre, ::testing::HasSubstr, ::testing::UnorderedElementsAre;
using Function = std::function<Array(const Array&)>;
using Algorithm = MessageLog::Message::Algorithm;

const bool kHasDevices = (set_cpu_device_count(4), true);

class Messages : public ::testing::Test {
  void SetUp() override { NEEDS_DEVICES(4); }
};

constexpr double kLatency = 1e-6, kBandwidth = 1e7;

double seconds(const MessageLog& log, const Topology& topology = {}) {
  return log.predict({.latency = kLatency, .bandwidth = kBandwidth, .topology = topology});
}

#define EXPECT_SECONDS(actual, rounds, bytes) \
  EXPECT_NEAR(actual, (rounds) * kLatency + (bytes) / kBandwidth, 1e-12)

Array shift(const Array& x, int by = 1, const char* axis = "i") {
  std::vector<std::pair<int, int>> routes;
  for (int k = 0, p = axis_size(axis); k < p; ++k) routes.emplace_back(k, (k + by) % p);
  return ppermute(x, axis, routes);
}

Array shift_once(const Array& x) { return shift(x); }

MessageLog on_devices(const Function& f, const Array& x) {
  return record_messages(pmap(f, {.axis_name = "i"}), x);
}

MessageLog on_rows(const Function& f, const Array& x) {
  return record_messages(vmap(f, {.axis_name = "i"}), x);
}

/// Source, destination, bytes and round.
using Entry = std::tuple<int, int, int, int>;

std::vector<Entry> entries(const MessageLog& log) {
  std::vector<Entry> all;
  for (const auto& m : log.messages()) all.emplace_back(m.source, m.destination, m.bytes, m.round);
  return all;
}

std::vector<int> rounds_of_rank(const MessageLog& log, int source) {
  std::vector<int> rounds;
  for (const auto& message : log.messages()) {
    if (message.source == source) rounds.push_back(message.round);
  }
  return rounds;
}

TEST_F(Messages, HaveTheirEndsBytesAndLine) {
  const Function f = [](const Array& x) { return ppermute(x, "i", {{0, 2}, {1, 1}, {3, 0}}); };
  const unsigned line = Location::current().line() - 1;
  const MessageLog log = on_devices(f, zeros({4, 5}, f64));
  ASSERT_THAT(entries(log), ElementsAre(Entry{0, 2, 40, 0}, Entry{3, 0, 40, 0}));
  EXPECT_EQ(log.messages()[1].location.line(), line);
  EXPECT_THAT(format_as(log), HasSubstr("4 ranks, 1 round, 2 messages, 80 bytes\n"));
  EXPECT_THAT(format_as(log), HasSubstr("messages_test.cc:" + std::to_string(line) + ": ppermute"));
  EXPECT_EQ(entries(on_rows(f, zeros({4, 5}, f64))), entries(log));
}

TEST_F(Messages, ShareARoundUnlessOneNeedsTheOther) {
  const Function f = [](const Array& x) {
    const Array chain = shift(shift(x));
    return shift(chain + shift(x, 3)) + shift(2 * x);
  };
  EXPECT_THAT(rounds_of_rank(on_devices(f, zeros({4})), 0), ElementsAre(0, 0, 0, 1, 2));
}

TEST_F(Messages, OfIndependentCarriesAndTripsShareRounds) {
  const Function carries = [](const Array& x) {
    const auto step = [](Array, std::pair<Array, Array> v) {
      return std::pair(shift(v.first), shift(v.second, 3));
    };
    const auto [up, down] = fori_loop(0, 3, step, std::pair(x, x));
    return up + down;
  };
  EXPECT_THAT(rounds_of_rank(on_rows(carries, zeros({4})), 0), ElementsAre(0, 0, 1, 1, 2, 2));
  const Function trips = [](const Array& x) { return shift(sequential_map(shift_once, x)); };
  EXPECT_THAT(rounds_of_rank(on_rows(trips, zeros({4, 3})), 0), ElementsAre(0, 0, 0, 1));
  const Function quiet_loop = [](const Array& x) {
    const auto step = [](Array, std::pair<Array, Array> v) {
      return std::pair(sin(v.first), cos(v.second));
    };
    const auto [late, early] = fori_loop(0, 3, step, std::pair(shift(x), x));
    return shift(late) + shift(early);
  };
  EXPECT_THAT(rounds_of_rank(on_rows(quiet_loop, zeros({4})), 0), ElementsAre(0, 0, 1));
}

TEST_F(Messages, FollowLoopsAndBranchesAsTheyRanAndLeaveChecksOut) {
  const auto f = [](Array x, Array trips) {
    const auto step = [](Array i, Array v) {
      return cond(i % 2 == 0, [&] { return shift(v); }, [&] { return shift(shift(v, 2), 2); });
    };
    return fori_loop(0, trips, step, x);
  };
  const auto mapped = pmap(f, {.axis_name = "i", .in_axes = {0, none}});
  EXPECT_TRUE(record_messages(mapped, arange(4), 0).messages().empty());
  const MessageLog log = record_messages(mapped, arange(4), 3);
  std::vector<Entry> expected;
  for (const int by : {1, 2, 2, 1}) {
    const int round = static_cast<int>(expected.size()) / 4;
    for (int k = 0; k < 4; ++k) expected.emplace_back(k, (k + by) % 4, 4, round);
  }
  EXPECT_EQ(entries(log), expected);
  EXPECT_EQ(
      entries(record_messages(vmap(f, {.axis_name = "i", .in_axes = {0, none}}), arange(4), 3)),
      expected);
  Array result;
  record_messages([&] { result = mapped(arange(4), 3); });
  EXPECT_TRUE(equals(result, array({2, 3, 0, 1})));
}

TEST_F(Messages, WaitForThePredicateThatTheyAreUnder) {
  const Function f = [](const Array& x) {
    return cond(pmax(x[0], "i") > 0, [&] { return shift(x); }, [&] { return x; });
  };
  EXPECT_EQ(on_devices(f, ones({4, 2})).rounds(), 6 + 1);
  EXPECT_EQ(on_devices(f, zeros({4, 2})).rounds(), 6);
}

TEST_F(Messages, LeaveOutTheChecksOfAClaim) {
  const auto total = [](const Array& x) {
    const Array pairs = x + shift(x);
    return assume_uniform(pairs + shift(pairs, 2), "i");
  };
  const auto whole = pmap(total, {.axis_name = "i", .out_axes = none});
  EXPECT_EQ(record_messages(whole, arange(4)).messages().size(), 2 * 4);
  const Function count_down = [&](const Array& x) {
    return while_loop([&](Array v) { return total(v) > 0; }, [](Array v) { return v - 1; }, x);
  };
  // The sums are 6, 2 and -2.
  const MessageLog log = on_devices(count_down, arange(4));
  EXPECT_THAT(rounds_of_rank(log, 0), ElementsAre(0, 1, 2, 3, 4, 5));
  EXPECT_EQ(entries(on_rows(count_down, arange(4))), entries(log));
}

TEST_F(Messages, OfManyDevicesLeaveResultsThatAreReadRight) {
  if (Device().platform() != "cpu") GTEST_SKIP() << "it needs 70 devices";
  set_cpu_device_count(70);
  const auto once = pmap(shift_once, {.axis_name = "i"});
  EXPECT_EQ(record_messages(once, arange(70)).messages().size(), 70);
  const auto while_positive = jit([&](Array x) {
    return while_loop([](Array v) { return v[5] > 0; }, [&](Array v) { return once(v); }, x);
  });
  EXPECT_EQ(record_messages(while_positive, arange(70)).rounds(), 5);
  Array result;
  record_messages([&] { result = once(arange(70)); });
  EXPECT_TRUE(equals(result, roll(arange(70), 1)));
  set_cpu_device_count(4);
}

TEST_F(Messages, OfNestedPmapsMayDifferByRow) {
  const auto row = [](Array x, Array trips) {
    const auto cell = [&](Array v) {
      return shift(fori_loop(0, trips, [](Array, Array u) { return shift(u, 1, "j"); }, v));
    };
    return pmap(cell, {.axis_name = "j"})(x);
  };
  const MessageLog log =
      record_messages(pmap(row, {.axis_name = "i"}), zeros({2, 2}), array({0, 2}));
  EXPECT_THAT(entries(log),
              UnorderedElementsAre(Entry{2, 3, 4, 0}, Entry{3, 2, 4, 0}, Entry{2, 3, 4, 1},
                                   Entry{3, 2, 4, 1}, Entry{0, 2, 4, 2}, Entry{2, 0, 4, 2},
                                   Entry{1, 3, 4, 2}, Entry{3, 1, 4, 2}));
}

TEST_F(Messages, OfSeveralLaunchesAndOfGradientsFollowEachOther) {
  const auto once = pmap(shift_once, {.axis_name = "i"});
  const auto thrice = [&](Array x) {
    return fori_loop(0, 3, [&](Array, Array v) { return once(v); }, x);
  };
  EXPECT_THAT(rounds_of_rank(record_messages(jit(thrice), zeros({4})), 0), ElementsAre(0, 1, 2));
  const auto loss = [](Array x) { return sin(shift(x)); };
  const MessageLog log = on_devices(grad(loss), zeros({4}));
  EXPECT_THAT(entries(log), ::testing::IsSupersetOf({Entry{0, 1, 4, 0}, Entry{1, 0, 4, 1}}));
  EXPECT_EQ(log.messages().size(), 8);
  MessageLog inner;
  const MessageLog outer =
      record_messages([&] { inner = record_messages(once, once(zeros({4}))); });
  EXPECT_EQ(inner.rounds(), 1);
  EXPECT_EQ(outer.rounds(), 2);
}

TEST_F(Messages, OfShardedFunctionsAreTheirHalos) {
  const std::vector<Device> all = devices();
  const Sharding rows(Mesh({all.begin(), all.begin() + 4}, {{"i", 4}}), {"i"});
  const Array x = device_put(arange(40), rows);
  const MessageLog halos =
      record_messages(jit([](Array c) { return roll(c, 1) + roll(c, -1); }), x);
  EXPECT_EQ(format_as(halos).rfind("4 ranks, 1 round, 8 messages, 32 bytes", 0), 0) << halos;
  EXPECT_EQ(record_messages([&] { return roll(x, 1); }).bytes(), 16);
  const auto by_hand = shard_map(shift_once, {.in_shardings = {rows}, .out_shardings = {rows}});
  EXPECT_EQ(record_messages(by_hand, x).bytes(), 160);
  const MessageLog nothing = record_messages(jit([](Array v) { return v + 1; }), ones({4}));
  EXPECT_EQ(nothing.rounds(), 0);
  EXPECT_EQ(seconds(nothing, Topology::ring()), 0);
}

TEST_F(Messages, OfBuiltInCollectivesAreThoseOfTheTextbook) {
  const std::tuple<Function, Algorithm, int> cases[] = {
      {[](const Array& x) { return psum(x, "i"); }, Algorithm::kRingAllReduce, 2},
      {[](const Array& x) { return psum_scatter(x, "i"); }, Algorithm::kRingReduceScatter, 1},
      {[](const Array& x) { return all_gather(x[0], "i"); }, Algorithm::kRingAllGather, 1},
      {[](const Array& x) { return all_to_all(x, "i"); }, Algorithm::kPairwiseAllToAll, 1}};
  for (const auto& [f, algorithm, passes] : cases) {
    for (const int p : {1, 2, 3, 4, 7, 12}) {
      const MessageLog log = (p == 3 ? on_devices : on_rows)(f, zeros({p, p, 5}));
      const int rounds = passes * (p - 1);
      EXPECT_EQ(log.rounds(), rounds) << algorithm << " of " << p;
      EXPECT_EQ(log.messages().size(), rounds * p);
      EXPECT_SECONDS(seconds(log), rounds, rounds * 20);
      for (const auto& message : log.messages()) {
        const int distance = algorithm == Algorithm::kPairwiseAllToAll ? message.round + 1 : 1;
        ASSERT_EQ(message.destination, (message.source + distance) % p);
        ASSERT_EQ(message.algorithm, algorithm);
        ASSERT_EQ(message.bytes, 20);
      }
    }
  }
}

TEST_F(Messages, OfReductionsTakeUnequalChunksAndGroups) {
  const Function total = [](const Array& x) { return psum(x, "i"); };
  for (const int n : {0, 1, 7}) EXPECT_EQ(on_rows(total, zeros({5, n})).bytes(), 2 * 4 * 4 * n);
  const Function pairs = [](const Array& x) { return pmin(x, "i", {.groups = {{0, 2}, {3, 1}}}); };
  EXPECT_THAT(entries(on_devices(pairs, zeros({4}))),
              UnorderedElementsAre(Entry{2, 0, 4, 0}, Entry{1, 3, 4, 0}, Entry{0, 2, 4, 1},
                                   Entry{3, 1, 4, 1}));
}

TEST_F(Messages, AreBounded) {
  const auto loop = [](int trips) -> Function {
    return [=](const Array& x) {
      return fori_loop(0, trips, [](Array, Array v) { return shift(v); }, x);
    };
  };
  const auto endless = vmap(loop(1'000'000'000), {.axis_name = "i"});
  EXPECT_ERROR(record_messages(endless, zeros({512})), "the limit of a log is 16777216");
  const Function until_never = [](const Array& x) {
    const auto step = [](std::pair<Array, Array> v) { return std::pair(v.first, shift(v.second)); };
    const auto goes_on = [](std::pair<Array, Array> v) { return v.first; };
    return while_loop(goes_on, step, std::pair(array(true), x)).second;
  };
  const auto rows = vmap(until_never, {.axis_name = "i"});
  if (Device().platform() == "cpu") {
    EXPECT_ERROR(record_messages(rows, zeros({4096})), "too many branches and trips");
  }
  EXPECT_EQ(on_devices(loop(2), zeros({4})).rounds(), 2);
}

TEST_F(Messages, CannotBeRecordedUnderATrace) {
  const auto f = [](Array x) { return x + record_messages([] {}).rounds(); };
  EXPECT_TRUE(throws([&] { jit(f)(ones({2})); }, "record_messages: nothing is sent"));
}

/// Each rank sends 400 bytes to each of those that are so far up.
MessageLog shifts(int ranks, const std::vector<int>& distances) {
  const Function f = [&](const Array& x) {
    Array total = x;
    for (std::size_t i = 0; i < distances.size(); ++i) total += shift(x + i, distances[i]);
    return total;
  };
  return on_rows(f, zeros({ranks, 100}));
}

TEST_F(Messages, ShareTheBandwidthOfALink) {
  EXPECT_SECONDS(seconds(shifts(6, {1, 2, 5})), 1, 400);
  EXPECT_SECONDS(seconds(shifts(6, {1, 1})), 1, 800);
  for (int by = 1; by < 7; ++by) {
    EXPECT_SECONDS(seconds(shifts(7, {by}), Topology::ring()), 1, 400 * std::min(by, 7 - by));
  }
  EXPECT_SECONDS(seconds(shifts(7, {1, 6}), Topology::ring()), 1, 400);
  // Two rows down and two rows up, of five.
  EXPECT_SECONDS(seconds(shifts(15, {6, 9}), Topology::torus({5, 3})), 1, 800);
  // The last of each row goes down a row and then round, over links that the others leave free.
  EXPECT_SECONDS(seconds(shifts(15, {1}), Topology::torus({5, 3})), 1, 400);
}

TEST_F(Messages, BetweenNodesShareTheLinkOfEach) {
  const Topology::Link fast{.latency = kLatency / 10, .bandwidth = kBandwidth * 10};
  for (int by = 1; by <= 6; ++by) {
    EXPECT_SECONDS(seconds(shifts(12, {by}), Topology::nodes(4, fast)), 1, 400 * std::min(by, 4));
  }
  EXPECT_SECONDS(seconds(shifts(3, {1}), Topology::nodes(4, fast)), 0.1, 40);
}

TEST_F(Messages, RefuseANetworkThatCannotBe) {
  const MessageLog log = shifts(6, {1});
  EXPECT_ERROR(log.predict({.latency = -1}), "the latency is -1");
  EXPECT_ERROR(log.predict({.bandwidth = 0}), "the bandwidth is 0");
  EXPECT_ERROR(log.predict({.bandwidth = NAN}), "the bandwidth is nan");
  EXPECT_ERROR(log.predict({.topology = Topology::torus({2, 2})}), "but the log has 6");
  EXPECT_ERROR(Topology::torus({2, 0}), "positive extents");
  EXPECT_ERROR(Topology::nodes(0, {1, 1}), "cannot have 0 ranks");
  EXPECT_ERROR(Topology::nodes(2, {}), "the bandwidth is 0");
  EXPECT_ERROR(log.save_svg("/dev/null/picture.svg"), "picture.svg");
}

Array sum_in_an_odd_file(const Array& x);

int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

TEST_F(Messages, AreDrawnAsAnArrowEachWithNamesAsText) {
  const auto file = fresh_folder() / "picture.svg";
  on_rows(sum_in_an_odd_file, zeros({64, 64})).save_svg(file);
  const std::string svg = read_file(file);
  EXPECT_EQ(occurrences(svg, "<line "), 126 * 64);
  EXPECT_THAT(svg, HasSubstr("<title>63 to 0, 4 bytes</title>"));
  EXPECT_THAT(svg, HasSubstr(">a&lt;b&gt;&amp;c.cc:1: ring all-reduce, 8064 messages"));
  on_rows(sum_in_an_odd_file, zeros({256, 256})).save_svg(file);
  EXPECT_THAT(read_file(file), HasSubstr("(up to round 389 are drawn)"));
  MessageLog().save_svg(file);
  EXPECT_THAT(read_file(file), HasSubstr("0 messages"));
}

#line 1 "a<b>&c.cc"
Array sum_in_an_odd_file(const Array& x) { return psum(x, "i"); }

}  // namespace
}  // namespace weft::testing
