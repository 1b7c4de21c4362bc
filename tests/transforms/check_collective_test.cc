// `check_collective`: what it accepts, what it catches, and what it says.
#include <algorithm>
#include <functional>
#include <random>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <gmock/gmock.h>

#include "tests/support/expect.h"
#include "weft/core/execute/executable.h"

namespace weft::testing {
namespace {

using ::testing::AllOf, ::testing::HasSubstr, ::testing::Not;
using Function = std::function<Array(const Array&)>;
using Pairs = std::vector<std::pair<int, int>>;

Array total(const Array& x) { return psum(x, "i"); }
Array greatest(const Array& x) { return pmax(x, "i"); }
Array everyone(const Array& x) { return all_gather(x, "i"); }

Pairs pairs_to(const std::function<int(int)>& destination) {
  Pairs pairs;
  for (int i = 0; i < axis_size("i"); ++i) {
    if (destination(i) >= 0) pairs.emplace_back(i, destination(i));
  }
  return pairs;
}

/// The line that all messages below count as.
constexpr Location kSendLine = Location::current();
Array send(const Array& x, const Pairs& pairs) { return ppermute(x, "i", pairs, kSendLine); }
Array shift(const Array& x, int by = 1) {
  return send(x, pairs_to([&](int i) { return (i + by) % axis_size("i"); }));
}
Array swapped(const Array& x, int bit) {
  return send(x, pairs_to([&](int i) { return i ^ bit; }));
}

Array ring(Array x, int rounds) {
  Array sum = x;
  for (int round = 0; round < rounds; ++round) sum += x = shift(x);
  return sum;
}
Array ring_sum(const Array& x) { return ring(x, axis_size("i") - 1); }

Array looped_ring_sum(const Array& x) {
  const auto step = [](const Array&, const std::pair<Array, Array>& state) {
    const Array next = shift(state.first);
    return std::pair(next, state.second + next);
  };
  return fori_loop(1, axis_size("i"), step, std::pair(x, x)).second;
}

/// The error, or "".
std::string verdict(const Function& mine, const Function& reference, const Array& block,
                    const CheckCollectiveOptions& options = {}) {
  try {
    check_collective(mine, reference, block, options);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

auto names_round(const std::string& fate, int round) {
  return AllOf(HasSubstr(fate + " round " + std::to_string(round) + ":"),
               HasSubstr("check_collective_test.cc:" + std::to_string(kSendLine.line())));
}

TEST(CheckCollective, AcceptsRightAlgorithmsInAnyDtype) {
  for (const DType dtype : {f32, f64, bf16, f16, i32, u8}) {
    EXPECT_EQ(verdict(ring_sum, total, zeros({3}, dtype)), "");
  }
  EXPECT_EQ(verdict(looped_ring_sum, total, zeros({})), "");
  EXPECT_EQ(verdict(looped_ring_sum, total, zeros({0})), "");
}

TEST(CheckCollective, AcceptsAnotherOrderOfSums) {
  const Function mean = [](const Array& x) { return ring_sum(exp(x) / axis_size("i")); };
  const Function reference = [](const Array& x) { return pmean(exp(x), "i"); };
  for (const DType dtype : {f32, bf16}) EXPECT_EQ(verdict(mean, reference, zeros({9}, dtype)), "");
  EXPECT_THAT(verdict(mean, reference, zeros({9}), {.rtol = 0}), HasSubstr("give a larger rtol"));
}

TEST(CheckCollective, NamesTheSmallestCountAndTheElement) {
  const Function even_only = [](Array x) {
    for (int by = 1; by < axis_size("i"); by *= 2) x += shift(x, by);
    return x;
  };
  const auto in_tree = [](const Function& f) {
    return [f](const std::pair<Array, Array>& x) { return std::pair(total(x.first), f(x.second)); };
  };
  const std::pair block(zeros({}), zeros({2, 3}));
  const auto check = [&] { check_collective(in_tree(even_only), in_tree(total), block); };
  EXPECT_TRUE(
      throws(check, "with 3 participants, element [0,0] of `1` of the result on participant 0"));
  EXPECT_THAT(verdict(even_only, total, zeros({2}), {.sizes = {8, 7, 6}}), HasSubstr("with 6 "));
}

TEST(CheckCollective, FindsWhereAContributionIsDoubled) {
  const Function too_long = [](const Array& x) { return ring(x, axis_size("i")); };
  EXPECT_THAT(verdict(too_long, total, zeros({2}), {.sizes = {4}}),
              AllOf(HasSubstr("of participant 0 (element [0] of its block)"),
                    names_round("doubled in", 3), Not(HasSubstr("lost"))));
  const Function wrong_peer = [](Array x) {
    for (const int bit : {1, 1, 4}) x += swapped(x, bit);
    return x;
  };
  EXPECT_THAT(verdict(wrong_peer, total, zeros({}), {.sizes = {8}}),
              AllOf(names_round("doubled in", 1), HasSubstr("2, 3, 6 and 7 were lost")));
}

TEST(CheckCollective, FindsWhereAContributionIsLost) {
  const Function too_short = [](const Array& x) { return ring(x, axis_size("i") - 2); };
  EXPECT_THAT(verdict(too_short, total, zeros({}), {.sizes = {5}}),
              AllOf(HasSubstr("of participant 1 "), names_round("lost after", 2),
                    HasSubstr("cannot tell which")));
  const Function overwrites = [](Array x) {
    for (const int bit : {1, 2, 4}) x = bit == 2 ? swapped(x, bit) : x + swapped(x, bit);
    return x;
  };
  EXPECT_THAT(verdict(overwrites, total, zeros({}), {.sizes = {8}}), names_round("lost in", 1));
  const Function skips_a_term = [](const Array& x) {
    const auto step = [](const Array& round, const std::pair<Array, Array>& state) {
      const Array next = shift(state.first);
      const auto add = [&] { return state.second + next; };
      return std::pair(next,
                       cond(round == 2 && axis_index("i") == 3, [&] { return state.second; }, add));
    };
    return fori_loop(0, axis_size("i") - 1, step, std::pair(x, x)).second;
  };
  EXPECT_THAT(verdict(skips_a_term, total, zeros({})),
              AllOf(HasSubstr("with 4 participants, the result on participant 3"),
                    HasSubstr("of participant 0 "), names_round("lost in", 2)));
}

TEST(CheckCollective, FindsTheMistakesOfAHalo) {
  const Function reference = [](const Array& x) {
    return everyone(x)[(axis_index("i") + axis_size("i") - 1) % axis_size("i")][-1];
  };
  EXPECT_EQ(verdict([](Array x) { return shift(x[-1]); }, reference, zeros({4})), "");
  EXPECT_THAT(
      verdict([](Array x) { return shift(x[-1], axis_size("i") - 1); }, reference, zeros({4})),
      AllOf(HasSubstr("with 3 "), HasSubstr("participant 1 (element [3] of its block)"),
            names_round("misplaced in", 0)));
  EXPECT_THAT(verdict([](Array x) { return shift(x[0]); }, reference, zeros({4})),
              HasSubstr("(element [0] of its block) was misplaced"));
  const Function open_ends = [](const Array& x) {
    return send(x[-1], pairs_to([](int i) { return i + 1 < axis_size("i") ? i + 1 : -1; }));
  };
  EXPECT_THAT(verdict(open_ends, reference, zeros({4}), {.sizes = {4}}),
              AllOf(names_round("lost in", 0), HasSubstr("sends nothing to participant 0")));
}

TEST(CheckCollective, SeesOneContributionMissingFromAMaximum) {
  const auto by_doubling = [](const std::vector<int>& bits) -> Function {
    return [=](Array x) {
      for (const int bit : bits) x = maximum(x, swapped(x, bit));
      return x;
    };
  };
  for (const DType dtype : {f32, bf16, i8, bool_}) {
    EXPECT_EQ(verdict(by_doubling({1, 2, 4, 2}), greatest, zeros({2}, dtype), {.sizes = {8}}), "");
    EXPECT_THAT(verdict(by_doubling({1, 1, 4}), greatest, zeros({}, dtype), {.sizes = {8}}),
                AllOf(HasSubstr("were lost"), names_round("likely place is in", 1)));
  }
  const Function without_one = [](const Array& x) {
    return greatest(where(axis_index("i") == 21, -1e9f, x));
  };
  EXPECT_THAT(verdict(without_one, greatest, zeros({}), {.sizes = {32}}),
              HasSubstr("participant 21 "));
  const Function takes_in_zeros = [](const Array& x) {
    return greatest(maximum(x, send(x, {{1, 0}})));
  };
  EXPECT_THAT(verdict(takes_in_zeros, greatest, zeros({}), {.sizes = {2}}), HasSubstr("the zeros"));
}

TEST(CheckCollective, ChecksTheGradient) {
  const Function cut = [](const Array& x) { return stop_gradient(ring_sum(x) - x) + x; };
  EXPECT_THAT(verdict(cut, total, zeros({2})),
              AllOf(HasSubstr("with 2 participants, element [0] of the gradient on participant 0"),
                    HasSubstr("participant 1 (element [0] of its cotangent) was lost")));
  EXPECT_EQ(verdict(cut, total, zeros({2}), {.gradient = false}), "");
  const Function unbounded = [](const Array& x) {
    const auto step = [](const std::pair<Array, Array>& state) {
      return std::pair(state.first + 1, shift(state.second));
    };
    const auto goes_on = [](const std::pair<Array, Array>& state) { return state.first < 2; };
    return while_loop(goes_on, step, std::pair(array(0), x)).second;
  };
  EXPECT_EQ(verdict(unbounded, [](Array x) { return shift(x, 2); }, zeros({2})), "");
}

TEST(CheckCollective, SaysWhatItCannotTell) {
  EXPECT_THAT(verdict([](Array x) { return pmean(x, "i"); }, total, zeros({})),
              HasSubstr("the weight 0.5 in place of 1"));
  EXPECT_THAT(verdict([](Array x) { return matmul(x, x); }, total, zeros({2, 2})),
              HasSubstr("cannot follow single elements through the dot"));
  EXPECT_THAT(verdict(greatest, total, zeros({})), HasSubstr("cannot tell where"));
}

TEST(CheckCollective, RefusesBadInput) {
  const Array x = zeros({2});
  EXPECT_ERROR(check_collective(total, everyone, x), "is f32[2], but the reference gives f32[1,2]");
  EXPECT_ERROR(check_collective(total, total, x, {.sizes = {2, 0}}), "at least 1");
  EXPECT_ERROR(check_collective(total, total, x, {.sizes = {}}), "sizes is empty");
  EXPECT_ERROR(check_collective(total, total, x, {.axis_name = "j"}), "unknown axis name");
  EXPECT_ERROR(check_collective(total, total, Array()), "");
  EXPECT_THAT(
      verdict([](Array v) { return swapped(v, 1); }, total, x, {.sizes = {3}}),
      AllOf(HasSubstr("with 3 participants, the function fails"), HasSubstr("out of range")));
}

TEST(CheckCollective, CompilesTheRoundsOfALongRingOnce) {
  const std::int64_t compiles = detail::compile_count();
  EXPECT_EQ(verdict(ring_sum, total, zeros({64}), {.sizes = {200}}), "");
  EXPECT_LT(detail::compile_count() - compiles, 20);
}

// Mutations. An algorithm is a table here, so that a plain loop can tell what a mutant computes.

constexpr int kCount = 8;

/// A participant sends `length` chunks from `from`, and takes what it gets in at `to`, unless that
/// is negative.
struct Round {
  Pairs pairs;
  std::vector<int> from, to;
  int length = 1;
  bool combines = true;
};
using Algorithm = std::vector<Round>;

Round round_of(const std::function<int(int)>& peer, const std::function<int(int)>& chunk,
               int length, bool combines) {
  Round round{{}, std::vector(kCount, 0), std::vector(kCount, -1), length, combines};
  for (int i = 0; i < kCount; ++i) {
    if (peer(i) < 0) continue;
    round.pairs.emplace_back(i, peer(i));
    round.from[i] = round.to[peer(i)] = chunk(i);
  }
  return round;
}

/// Each participant passes on the chunk that it got last, and begins with chunk `i + first`.
void add_ring(Algorithm& algorithm, int first, bool combines) {
  for (int k = 0; k + 1 < kCount; ++k) {
    algorithm.push_back(round_of([](int i) { return (i + 1) % kCount; },
                                 [&](int i) { return (i + first - k + kCount) % kCount; }, 1,
                                 combines));
  }
}

Algorithm algorithm_number(int number) {
  Algorithm all;
  if (number == 0) add_ring(all, 0, true), add_ring(all, 1, false);
  if (number == 1) add_ring(all, 0, false);
  for (const int bit : {4, 2, 1}) {
    const auto other = [&](int i) { return i ^ bit; };
    const auto up = [&](int i) { return i >= bit && i < 2 * bit ? i - bit : -1; };
    if (number == 2)
      all.push_back(round_of(other, [&](int i) { return (i ^ bit) & -bit; }, bit, true));
    if (number == 3) all.push_back(round_of(up, [](int) { return 0; }, kCount, true));
  }
  for (const int bit : {1, 2, 4}) {
    const auto other = [&](int i) { return i ^ bit; };
    const auto down = [&](int i) { return i < bit ? i + bit : -1; };
    if (number == 2) all.push_back(round_of(other, [&](int i) { return i & -bit; }, bit, false));
    if (number == 3) all.push_back(round_of(down, [](int) { return 0; }, kCount, false));
  }
  return all;
}

Array run(const Algorithm& algorithm, bool is_maximum, Array x) {
  for (const Round& round : algorithm) {
    const Array to = array(round.to)[axis_index("i")], steps = arange(round.length);
    const Array places = (to + kCount + steps) % kCount, had = x[places];
    const Array got = send(x[(array(round.from)[axis_index("i")] + steps) % kCount], round.pairs);
    const Array next = !round.combines ? got : is_maximum ? maximum(had, got) : had + got;
    x = x.at(places).set(where(to < 0, had, next));
  }
  return x;
}

/// For each chunk of each participant, the chunks that it is made of. A zero counts as chunk -1.
std::vector<std::multiset<int>> simulated(const Algorithm& algorithm, bool is_maximum) {
  std::vector<std::multiset<int>> state;
  for (int i = 0; i < kCount * kCount; ++i) state.push_back({i});
  for (const Round& round : algorithm) {
    const auto before = state;
    for (int i = 0; i < kCount; ++i) {
      const auto pair = std::ranges::find(round.pairs, i, &std::pair<int, int>::second);
      for (int k = 0; k < round.length && round.to[i] >= 0; ++k) {
        std::multiset<int>& chunk = state[i * kCount + (round.to[i] + k) % kCount];
        std::multiset<int> got = is_maximum ? std::multiset{-1} : std::multiset<int>();
        if (pair != round.pairs.end()) {
          got = before[pair->first * kCount + (round.from[pair->first] + k) % kCount];
        }
        if (!round.combines) chunk.clear();
        for (const int part : got) {
          if (!is_maximum || !chunk.contains(part)) chunk.insert(part);
        }
      }
    }
  }
  return state;
}

/// Gives the round that it has changed.
int mutate(Algorithm& algorithm, std::mt19937& random) {
  const int at = static_cast<int>(random() % algorithm.size());
  Round& round = algorithm[at];
  const std::size_t one = random() % round.pairs.size(), other = random() % round.pairs.size();
  const auto [source, destination] = round.pairs[one];
  switch (random() % 7) {
    case 0:
      std::swap(round.pairs[one].second, round.pairs[other].second);
      break;
    case 1:
      for (auto& pair : round.pairs) pair.second = (pair.second + 1) % kCount;
      break;
    case 2:
      algorithm.erase(algorithm.begin() + at);
      break;
    case 3:
      algorithm.insert(algorithm.begin() + at, Round(round));
      break;
    case 4:
      round.pairs.erase(round.pairs.begin() + static_cast<int>(one));
      break;
    case 5:
      ++round.from[source];
      break;
    default:
      ++round.to[destination];
  }
  return at;
}

TEST(CheckCollective, CatchesEachMutationThatChangesTheResultAndNoOther) {
  int caught = 0, harmless = 0;
  for (int seed = 0; seed < 50; ++seed) {
    const Algorithm right = algorithm_number(seed % 4);
    const bool gathers = seed % 4 == 1, is_maximum = !gathers && seed % 3 == 0;
    const Function own_chunks = [](const Array& x) { return everyone(x[axis_index("i")]); };
    Algorithm mutant = right;
    std::mt19937 random(seed);
    const int at = mutate(mutant, random);
    const std::string error = verdict([&](const Array& x) { return run(mutant, is_maximum, x); },
                                      gathers      ? own_chunks
                                      : is_maximum ? greatest
                                                   : total,
                                      zeros({kCount}), {.sizes = {kCount}});
    const bool changes = simulated(mutant, is_maximum) != simulated(right, is_maximum);
    // A round that is missing or repeated has no number of its own.
    if (changes && mutant.size() == right.size()) {
      EXPECT_THAT(error, names_round("in", at)) << seed;
    }
    EXPECT_EQ(error.find("but the reference gives") != std::string::npos, changes) << seed << error;
    ++(changes ? caught : harmless);
  }
  EXPECT_EQ(caught, 39);
  EXPECT_EQ(harmless, 11);
}

TEST(CheckCollective, BlamesNoMessageForWhatIsDroppedBeforeAny) {
  const auto without_third = [](const Array& x) {
    Array passing = where(axis_index("i") == 2, 0, x), total = passing;
    for (int i = 0; i < 3; ++i)
      total += passing = ppermute(passing, "i", {{0, 1}, {1, 2}, {2, 3}, {3, 0}});
    return total;
  };
  const auto reference = [](const Array& x) { return psum(x, "i"); };
  EXPECT_TRUE(
      throws([&] { check_collective(without_third, reference, zeros({2}), {.sizes = {4}}); },
             "before it was sent anywhere: participant 2 drops it"));
}

TEST(CheckCollective, ComparesBothPartsOfComplexNumbers) {
  const Array block = zeros({3}, c64);
  EXPECT_NO_THROW(check_collective(ring_sum, total, block));
  const auto loses_a_part = [](const Array& z) { return to_complex(ring_sum(real(z)), imag(z)); };
  EXPECT_ERROR(check_collective(loses_a_part, total, block),
               "with 2 participants, element [0] of `imag` of the result");
  EXPECT_ERROR(check_collective([](const Array& z) { return 2 * total(z); }, total, block),
               "but the reference gives");
}

}  // namespace
}  // namespace weft::testing
