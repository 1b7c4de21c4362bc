#include <cmath>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "tests/examples/process.h"

namespace weft::testing {
namespace {

using ::testing::StartsWith;

constexpr int kSize = 24, kSteps = 30;
/// It has a border of zeros.
using Field = std::vector<std::vector<double>>;

Field plain_loop(double diffusivity) {
  Field u(kSize + 2, std::vector<double>(kSize + 2));
  const auto for_each_cell = [](const auto& visit) {
    for (int cell = 0; cell < kSize * kSize; ++cell) visit(cell / kSize + 1, cell % kSize + 1);
  };
  for_each_cell([&](int i, int j) {
    const double x = (j - 0.5) / kSize, y = (i - 0.5) / kSize;
    const double radius = std::hypot(x - 0.45, y - 0.6);
    u[i][j] = (0.17 < radius && radius < 0.27) || (0.3 < x && x < 0.9 && 0.11 < y && y < 0.23);
  });
  for (int step = 0; step < kSteps; ++step) {
    for_each_cell([&, old = u](int i, int j) {
      u[i][j] += diffusivity *
                 (old[i - 1][j] + old[i + 1][j] + old[i][j - 1] + old[i][j + 1] - 4 * old[i][j]);
    });
  }
  return u;
}

double misfit(double guess) {
  const Field guessed = plain_loop(guess), measured = plain_loop(0.13);
  double total = 0;
  for (int i = 1; i <= kSize; ++i) {
    for (int j = 1; j <= kSize; ++j) total += std::pow(guessed[i][j] - measured[i][j], 2);
  }
  return total / (kSize * kSize);
}

std::string heat(const std::string& flags) {
  return "examples/heat --size 24 --steps 30 --diffusivity 0.13 --plot /dev/null " + flags;
}

TEST(Heat, HasTheMisfitAndSlopeOfAPlainLoopOnAnyMesh) {
  const double slope = (misfit(0.01 + 1e-6) - misfit(0.01 - 1e-6)) / 2e-6;
  for (const auto& [command, mesh] : {std::pair{heat(""), "2 x 2"},
                                      {heat("--devices 1"), "1 x 1"},
                                      {heat("--devices 12"), "4 x 3"},
                                      {in_processes(2) + heat(""), "2 x 2"}}) {
    SCOPED_TRACE(command);
    const auto [status, out, err] = run(command);
    EXPECT_EQ(status, 0) << err;
    EXPECT_THAT(out,
                StartsWith(std::string("24 x 24 cells on ") + mesh + " devices\nguess 0.0100"));
    EXPECT_NEAR(number_after("misfit", out) / misfit(0.01), 1, 1e-4);
    EXPECT_NEAR(number_after("slope", out) / slope, 1, 1e-4);
    EXPECT_NEAR(number_after("recovered", out), 0.13, 2e-6);
  }
}

TEST(Heat, HasThemTooIfAutomaticAndPrintsItsPlan) {
  const double slope = (misfit(0.01 + 1e-6) - misfit(0.01 - 1e-6)) / 2e-6;
  for (const std::string& command :
       {heat("--automatic --devices 25"), in_processes(2) + heat("--automatic")}) {
    const auto [status, out, err] = run(command);
    EXPECT_EQ(status, 0) << err;
    EXPECT_THAT(out,
                ::testing::ContainsRegex("ppermute over x of [0-9]+ bytes, 30 times, for line"));
    EXPECT_NEAR(number_after("misfit", out) / misfit(0.01), 1, 1e-4);
    EXPECT_NEAR(number_after("slope", out) / slope, 1, 1e-4);
    EXPECT_NEAR(number_after("recovered", out), 0.13, 2e-6);
  }
}

TEST(Heat, RecoversEitherEndOfTheRange) {
  for (const std::string value : {"0", "0.25"}) {
    EXPECT_NEAR(number_after("recovered", run(heat("--diffusivity " + value)).out),
                std::stod(value), 2e-6);
  }
}

TEST(Heat, SaysWhenItStopsShort) {
  EXPECT_THAT(run(heat("--iterations 2")).err, StartsWith("the guesses have not settled"));
}

TEST(Heat, DrawsTheSamePictureOnAnyMesh) {
  const std::string file = fresh_folder() / "heat.svg";
  const auto picture = [&](const std::string& command) {
    EXPECT_EQ(run(command + " --plot " + file).status, 0);
    return read_file(file);
  };
  const std::string alone = picture(heat("--devices 1"));
  EXPECT_THAT(alone, ::testing::ContainsRegex("^<svg.*>Start<.*>Measured<.*</svg>\n$"));
  EXPECT_TRUE(picture(in_processes(2) + heat("--devices 2")) == alone);
}

TEST(Heat, ShowsAProgressBarOnATerminal) {
  EXPECT_ON_TERMINAL(heat("--iterations 2"), R"(recovering  \[#{20}\.{20}\]  50%)");
}

TEST(Heat, RefusesBadFlags) {
  EXPECT_TRUE(refuses(heat("--size 25"), "--size 25 does not divide among 2 x 2 devices"));
  EXPECT_TRUE(refuses(heat("--diffusivity 0.3"), "--diffusivity 0.3 is unstable"));
  EXPECT_TRUE(refuses(heat("--plot nowhere/heat.svg"), "nowhere/heat.svg: cannot write"));
  EXPECT_TRUE(documents(heat(""), "--devices"));
}

}  // namespace
}  // namespace weft::testing
