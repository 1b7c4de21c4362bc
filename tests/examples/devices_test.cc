#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "tests/examples/process.h"

namespace weft::testing {
namespace {

std::string devices(const std::string& flags) {
  return "examples/devices --kib 20 --repeats 1 " + flags;
}

/// `owners` has the process of each device.
void expect_report(const std::string& command, const std::vector<int>& owners) {
  std::string pattern = "processes: " + std::to_string(owners.back() + 1) +
                        "  devices: " + std::to_string(owners.size()) + "\n";
  for (std::size_t i = 0; i < owners.size(); ++i) {
    pattern += "cpu:" + std::to_string(i) + "  [^\n]+  process " + std::to_string(owners[i]) +
               " on [^\n]+\n";
  }
  pattern += "\ncollective +result +latency +bandwidth\n";
  for (const std::string name : {"psum", "pmean", "pmax", "pmin", "ppermute", "pshuffle",
                                 "all_gather", "psum_scatter", "all_to_all"}) {
    pattern += name + " +ok +[0-9.]+ us +[0-9.e+-]+ GB/s\n";
  }
  const Process process = run("WEFT_BACKEND=cpu " + command);
  EXPECT_EQ(process.status, 0) << process.err;
  EXPECT_THAT(process.out, ::testing::MatchesRegex(pattern));
}

TEST(Devices, ListsAllAndChecksEveryCollective) {
  expect_report(devices("--devices 1"), {0});
  expect_report("WEFT_CPU_DEVICES=3 " + devices(""), {0, 0, 0});
  expect_report(in_processes(2) + devices("--devices 2"), {0, 0, 1, 1});
}

TEST(Devices, ShowsAProgressBarOnATerminal) {
  EXPECT_ON_TERMINAL(devices("--devices 1"), R"(collectives  \[#{13}\.{27}\]  33%)");
}

TEST(Devices, RefusesBadFlags) {
  EXPECT_TRUE(refuses(devices("--kib 0"), "--kib needs a whole number of at least 1"));
  EXPECT_TRUE(refuses("WEFT_BACKEND=cpu " + devices("--devices 5000"), "5000"));
  EXPECT_TRUE(documents(devices(""), "--devices"));
}

}  // namespace
}  // namespace weft::testing
