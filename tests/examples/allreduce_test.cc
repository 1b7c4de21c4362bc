// The example's three algorithms against the textbook's closed forms.
#include <bit>
#include <cmath>
#include <sstream>
#include <string>

#include "tests/examples/process.h"

namespace weft::testing {
namespace {

struct Cost {
  double rounds, messages, bytes;
};

/// What follows the first `label`, which the output must have.
std::istringstream after(const std::string& label, const std::string& text) {
  return std::istringstream(text.substr(text.find(label)).substr(label.size()));
}

void expect_cost(const std::string& out, const std::string& name, Cost expected) {
  Cost cost{};
  std::string word;
  after(name + " ", out) >> word >> word >> cost.rounds >> word >> cost.messages >> word >>
      cost.bytes;
  EXPECT_EQ(cost.rounds, expected.rounds) << name;
  EXPECT_EQ(cost.messages, expected.messages) << name;
  EXPECT_EQ(cost.bytes, expected.bytes) << name;
}

/// A rank waits for so many latencies, and for so many times its array to be sent.
void expect_times(const std::string& out, const std::string& row, double rounds, double arrays) {
  std::istringstream times = after(row, out);
  for (const double bytes : {1e3, 1e9}) {
    double seconds = 0;
    times >> seconds;
    EXPECT_NEAR(seconds, rounds * 1e-6 + arrays * bytes / 1e10, seconds * 1e-3) << row;
  }
}

TEST(AllReduce, CountsAndTimesEqualTheClosedForms) {
  const std::filesystem::path folder = fresh_folder();
  const Process process =
      run("examples/allreduce --ranks 13 --topology full --output " + folder.string());
  ASSERT_EQ(process.status, 0) << process.err;
  // Of the 13 ranks, 8 halve and double, and 5 hand their 4,096 bytes in.
  expect_cost(process.out, "ring", {2 * 12, 2 * 12 * 13, 2 * 12 * 13 * 4 * std::ceil(1024 / 13.)});
  expect_cost(process.out, "halving-doubling", {2 * 3 + 2, 2 * 3 * 8 + 2 * 5, 2 * (7 + 5) * 4096});
  expect_cost(process.out, "tree", {2 * 4, 2 * 12, 2 * 12 * 4096});
  for (const unsigned p : {4, 16, 64, 256, 1024}) {
    const std::string ranks = " " + std::to_string(p) + "  ";
    const double levels = std::countr_zero(p), share = 2.0 * (p - 1) / p;
    expect_times(process.out, ranks + "ring", 2 * (p - 1), share);
    expect_times(process.out, ranks + "halving-doubling", 2 * levels, share);
    expect_times(process.out, ranks + "tree", 2 * levels, 2 * levels);
  }
  for (const char* name : {"ring.svg", "halving-doubling.svg", "tree.svg", "times.svg"}) {
    EXPECT_TRUE(read_file(folder / name).ends_with("</svg>\n")) << name;
  }
}

TEST(AllReduce, RefusesBadFlags) {
  EXPECT_TRUE(refuses("examples/allreduce --topology star", "--topology"));
  EXPECT_TRUE(refuses("examples/allreduce --ranks 0", "--ranks"));
}

}  // namespace
}  // namespace weft::testing
