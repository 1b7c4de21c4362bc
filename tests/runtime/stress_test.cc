// Many rounds of random collectives, with random delays. Under mpirun the ranks are spread over the
// processes. WEFT_ROUNDS sets the number of rounds.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include <gmock/gmock.h>

#include "tests/random/dice.h"
#include "weft/runtime/communicator.h"
#include "weft/runtime/cpu/launch.h"
#include "weft/runtime/device.h"

namespace weft::runtime {
namespace {

using testing::Dice;
using Elements = std::vector<std::uint32_t>;

constexpr int kRoundsPerLaunch = 500;

int round_count() {
  const char* setting = std::getenv("WEFT_ROUNDS");
  return setting != nullptr ? std::stoi(setting) : 100'000;
}

/// One collective on one rank. Every rank makes the same choices, because its dice roll alike.
class Round {
 public:
  Round(Context& context, int ranks, Dice& dice)
      : communicator_(*context.communicator), rank_(context.rank), dice_(dice), order_(ranks) {
    std::iota(order_.begin(), order_.end(), 0);
    order_ = dice.shuffled(order_);
    position_ = static_cast<int>(std::ranges::find(order_, rank_) - order_.begin());
    int size = dice.below(ranks) + 1;
    while (ranks % size != 0) ++size;
    group_ = {std::span(order_).subspan(position_ - position_ % size, size), position_ % size};
    // Rows of up to 60 elements travel in a message, and MPI changes its protocol for long ones.
    count_ = dice.chance(0.002) ? 20'011 : dice.one_of({0, 1, 1, 2, 15, 60, 61, 300});
    salt_ = dice.bits();
  }

  /// Whether every bit is right.
  bool run() {
    switch (dice_.below(5)) {
      case 0:
        return reduce(/*scatters=*/false);
      case 1:
        return reduce(/*scatters=*/true);
      case 2:
        return gather(/*is_all_to_all=*/false);
      case 3:
        return gather(/*is_all_to_all=*/true);
      default:
        return permute();
    }
  }

 private:
  std::uint32_t element(int rank, int i) const {
    return (salt_ + rank) * (salt_ * 2 + 1) * (i * 2 + 1) >> 32;
  }

  Elements own_rows(int rows) const {
    Elements elements(static_cast<std::size_t>(rows) * count_);
    for (int i = 0; i < std::ssize(elements); ++i) elements[i] = element(rank_, i);
    return elements;
  }

  bool reduce(bool scatters) {
    const Reduction reduction = dice_.one_of({Reduction::kSum, Reduction::kMax, Reduction::kMin});
    Elements source = own_rows(scatters ? group_.size() : 1), apart(count_), expected(count_);
    Elements& target = !scatters && dice_.chance(0.5) ? source : apart;
    const auto method = scatters ? &Communicator::reduce_scatter : &Communicator::all_reduce;
    (communicator_.*method)(group_, reduction, {u32, count_, source.data(), target.data()});
    for (int i = 0; i < count_; ++i) {
      std::uint32_t sum = 0, most = 0, least = ~0U;
      for (const int rank : group_.ranks) {
        const std::uint32_t x = element(rank, (scatters ? group_.position * count_ : 0) + i);
        sum += x;
        most = std::max(most, x);
        least = std::min(least, x);
      }
      expected[i] = reduction == Reduction::kSum   ? sum
                    : reduction == Reduction::kMax ? most
                                                   : least;
    }
    return target == expected;
  }

  bool gather(bool is_all_to_all) {
    const Elements source = own_rows(is_all_to_all ? group_.size() : 1);
    Elements target(group_.ranks.size() * count_), expected;
    const auto method = is_all_to_all ? &Communicator::all_to_all : &Communicator::all_gather;
    (communicator_.*method)(group_, {u32, count_, source.data(), target.data()});
    const int first = is_all_to_all ? group_.position * count_ : 0;
    for (const int rank : group_.ranks) {
      for (int i = 0; i < count_; ++i) expected.push_back(element(rank, first + i));
    }
    return target == expected;
  }

  /// The first few ranks of one order send to those of another.
  bool permute() {
    const std::vector<int> receivers = dice_.shuffled(order_);
    const auto senders = dice_.between(1, std::ssize(order_));
    const auto place = std::ranges::find(receivers, rank_) - receivers.begin();
    const int to = position_ < senders ? receivers[position_] : Communicator::kNobody;
    const int from = place < senders ? order_[place] : Communicator::kNobody;
    const Elements source = own_rows(1);
    Elements target(count_, 7), expected(count_);
    communicator_.permute(to, from, {u32, count_, source.data(), target.data()});
    for (int i = 0; i < count_ && from != Communicator::kNobody; ++i)
      expected[i] = element(from, i);
    return target == expected;
  }

  Communicator& communicator_;
  int rank_;
  Dice& dice_;
  std::vector<int> order_;
  int position_;
  Group group_;
  int count_;
  std::uint64_t salt_;
};

void dawdle(Dice& dice) {
  if (dice.chance(0.02)) std::this_thread::yield();
  if (dice.chance(0.005)) std::this_thread::sleep_for(std::chrono::microseconds(dice.below(500)));
}

/// A launch on all devices in a random order, which gives how many results in this process are
/// wrong. If `fails`, a random rank throws in a random round.
int wrong_results(std::uint64_t seed, int rounds, bool fails = false) {
  Dice plan(seed);
  const std::vector<Device> ranks = plan.shuffled(devices("cpu"));
  const int failing_rank = fails ? plan.below(std::ssize(ranks)) : -1;
  const int failing_round = plan.below(rounds);
  std::atomic<int> wrong = 0;
  launch(ranks, seed, [&](Context& context) {
    Dice shared(seed), own(seed * ranks.size() + context.rank);
    for (int round = 0; round < rounds; ++round) {
      dawdle(own);
      if (context.rank == failing_rank && round == failing_round) throw Error("on purpose");
      if (!Round(context, static_cast<int>(ranks.size()), shared).run()) ++wrong;
    }
  });
  return wrong;
}

void expect_no_wrong_bit(int local_devices, int rounds) {
  set_cpu_device_count(local_devices);
  for (int seed = 0; seed * kRoundsPerLaunch < rounds; ++seed) {
    EXPECT_EQ(wrong_results(seed, kRoundsPerLaunch), 0) << "seed " << seed;
  }
}

TEST(Stress, MixedCollectivesGiveNoWrongBit) {
  expect_no_wrong_bit(process_count() == 1 ? 6 : 2, round_count());
}

// With a core for each, ranks spin before they sleep.
TEST(Stress, AlsoBetweenFewRanks) {
  expect_no_wrong_bit(process_count() == 1 ? 2 : 1, round_count() / 10);
}

TEST(Stress, AFailureAtAnyMomentReachesAllAndLeavesNoTrace) {
  set_cpu_device_count(process_count() == 1 ? 6 : 2);
  for (int seed = 0; seed < std::max(10, round_count() / 500); ++seed) {
    EXPECT_THAT([&] { wrong_results(seed, 20, /*fails=*/true); },
                ::testing::ThrowsMessage<Error>(::testing::HasSubstr("on purpose")));
    EXPECT_EQ(wrong_results(seed, 20), 0) << "seed " << seed;
  }
}

}  // namespace
}  // namespace weft::runtime
