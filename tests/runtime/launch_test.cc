// Launches: their threads, and what happens when a rank fails or the ranks disagree.
#include <atomic>
#include <stdexcept>
#include <thread>
#include <vector>

#include <gmock/gmock.h>

#include "tests/runtime/ranks.h"
#include "weft/runtime/communicator.h"
#include "weft/runtime/cpu/threads.h"

namespace weft::runtime {
namespace {

using ::testing::HasSubstr;

TEST(Launch, SharesTheCoresAndRestoresTheCallersTeam) {
  const TeamScope team(core_count());
  const std::thread::id caller = std::this_thread::get_id();
  for (const int ranks : {1, 2, 7}) {
    std::atomic<int> seen = 0;
    launch(ranks, [&](Context& context) {
      seen += 1 << context.rank;
      EXPECT_EQ(std::this_thread::get_id() == caller, context.rank == 0);
      EXPECT_EQ(team_size(), std::max(1, core_count() / ranks));
    });
    EXPECT_EQ(seen, (1 << ranks) - 1);
    EXPECT_EQ(team_size(), core_count());
  }
}

TEST(Launch, AFailureReleasesTheOthersAndWorkGoesOn) {
  for (int failing = 0; failing < 4; ++failing) {
    const auto body = [&](Context& context) {
      for (int step = 0; step < 9; ++step) {
        if (context.rank == failing && step == 3) throw std::domain_error("the first failure");
        exchange(context, ir::kPsum({{}, {}, 4}), {f32, {999}}, std::vector<double>(999));
      }
    };
    EXPECT_THROW(launch(4, body), std::domain_error);
    launch(4, [](Context& context) { EXPECT_EQ(total(context, {{}, {}, 4}, context.rank), 6); });
  }
}

TEST(Launch, ThrowsWhereItWouldOtherwiseHang) {
  const auto nested = [](Context&) { launch(2, [](Context&) {}); };
  const auto one_skips = [](Context& context) {
    if (context.rank != 1) total(context, {{}, {}, 3}, 1);
  };
  const auto sizes_differ = [](Context& context) {
    const int size = 1 + 500 * context.rank;
    exchange(context, ir::kPsum({{}, {}, 2}), {f32, {size}}, std::vector<double>(size));
  };
  EXPECT_THAT(failure_of(2, nested), HasSubstr("inside another"));
  EXPECT_THAT(failure_of(3, one_skips), HasSubstr("device 1 did not join"));
  EXPECT_THAT(failure_of(2, sizes_differ), HasSubstr("did not join"));
}

TEST(Launch, FindsACycleOfWaitsBetweenGroups) {
  for (const int ranks : {3, 4, 9}) {
    // Each rank first joins the next one round a ring, which by then has joined its own next.
    const auto ring = [ranks](Context& context) {
      const int pair[] = {context.rank, (context.rank + 1) % ranks};
      float value = 1;
      context.communicator->all_reduce({pair, 0}, Reduction::kSum, {f32, 1, &value, &value});
    };
    EXPECT_THAT(failure_of(ranks, ring), HasSubstr("did not join"));
    launch(ranks, [=](Context& context) { EXPECT_EQ(total(context, {{}, {}, ranks}, 1), ranks); });
  }
}

TEST(Launch, ARankThatPollsSeesAFailure) {
  const auto body = [](Context& context) {
    if (context.rank == 1) throw Error("the cause");
    while (true) {
      context.communicator->throw_if_failed();
      std::this_thread::yield();
    }
  };
  EXPECT_EQ(failure_of(3, body), "the cause");
}

TEST(Launch, ThreadsTakeTurns) {
  std::vector<std::jthread> callers;
  for (const int ranks : {2, 2, 3}) {
    callers.emplace_back([ranks] {
      for (int i = 0; i < 50; ++i) {
        launch(ranks,
               [&](Context& context) { EXPECT_EQ(total(context, {{}, {}, ranks}, i), ranks * i); });
      }
    });
  }
}

}  // namespace
}  // namespace weft::runtime
