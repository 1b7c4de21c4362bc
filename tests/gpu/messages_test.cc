// The log of messages against what NCCL is asked to send.

#include <cstdint>
#include <tuple>
#include <utility>
#include <vector>

#include <gmock/gmock.h>

#include "tests/gpu/simulator.h"

namespace weft::testing {
namespace {

/// An all-reduce that keeps one chunk on its way round.
Array ring(const Array& chunks) {
  const int p = axis_size("i");
  std::vector<std::pair<int, int>> routes;
  for (int k = 0; k < p; ++k) routes.emplace_back(k, (k + 1) % p);
  const auto step = [&](Array round, Array sums) {
    const Array sent = (axis_index("i") - round) % p, filled = (sent - 1) % p;
    const Array received = ppermute(sums[sent], "i", routes);
    return sums.at(filled).set(where(round < p - 1, sums[filled] + received, received));
  };
  return fori_loop(0, 2 * (p - 1), step, chunks);
}

TEST(MessageLog, OfARingEqualsWhatNcclIsAskedToSend) {
  SKIP_UNLESS_SIMULATED();
  using Send = std::tuple<int, int, std::int64_t>;
  for (const int p : {2, 5}) {
    const auto mapped = pmap(ring, {.axis_name = "i"});
    const Array x = ones({p, p, 3});
    // The first call also connects the peers.
    EXPECT_TRUE(array_equal(mapped(x), p * x));
    SIMULATOR(weft_sim_reset)();
    const MessageLog log = record_messages(mapped, x);

    std::vector<WeftSimSend> sends(100);
    sends.resize(SIMULATOR(weft_sim_sends)(sends.data(), sends.size()));
    std::vector<Send> asked, logged;
    asked.reserve(sends.size());
    for (const WeftSimSend& s : sends) asked.emplace_back(s.source, s.destination, s.bytes);
    for (const auto& m : log.messages()) logged.emplace_back(m.source, m.destination, m.bytes);
    EXPECT_THAT(logged, ::testing::UnorderedElementsAreArray(asked));
    EXPECT_EQ(logged.size(), 2 * (p - 1) * p);
    EXPECT_EQ(log.rounds(), 2 * (p - 1));
  }
}

}  // namespace
}  // namespace weft::testing
