#include <string>

#include "tests/examples/process.h"

namespace weft::testing {
namespace {

std::string rule30(const std::string& flags) { return "examples/rule30 " + flags; }

/// Looks each neighbourhood up in the bits of the rule's number.
std::string plain_loop(int width, int steps) {
  std::string cells(width, ' '), picture;
  cells[width / 2] = '*';
  for (int step = 0; step <= steps; ++step) {
    picture += cells + '\n';
    const std::string ring = cells.back() + cells + cells.front();
    for (int i = 0; i < width; ++i) {
      const int neighbourhood =
          4 * (ring[i] == '*') + 2 * (ring[i + 1] == '*') + (ring[i + 2] == '*');
      cells[i] = (30 >> neighbourhood) & 1 ? '*' : ' ';
    }
  }
  return picture;
}

void expect_picture(const std::string& command, int width, int steps) {
  const Process process = run(command);
  EXPECT_EQ(process.status, 0) << command;
  EXPECT_EQ(process.err, "") << command;
  EXPECT_EQ(process.out, plain_loop(width, steps)) << command;
}

TEST(Rule30, EqualsAPlainLoopOnAnyNumberOfDevices) {
  for (const int devices : {1, 2, 4, 5, 8}) {
    expect_picture(rule30("--devices " + std::to_string(devices)), 40, 20);
  }
}

TEST(Rule30, IsPrintedOnceBySeveralProcesses) {
  expect_picture(in_processes(2) + rule30("--devices 2"), 40, 20);
  expect_picture(in_processes(3) + rule30("--width 33 --steps 50"), 33, 50);
  EXPECT_TRUE(refuses(in_processes(2) + rule30("--devices 8"), "does not divide among 16"));
}

TEST(Rule30, NeedsNoCollectivesAndNoEqualSharesIfAutomatic) {
  for (int devices = 1; devices <= 8; ++devices) {
    expect_picture(rule30("--automatic --devices " + std::to_string(devices)), 40, 20);
  }
  expect_picture(rule30("--automatic --devices 8 --width 3"), 3, 20);
  expect_picture("LD_LIBRARY_PATH=tools/gpu_simulator WEFT_BACKEND=cuda WEFT_SIM_GPUS=3 " +
                     rule30("--automatic"),
                 40, 20);
  expect_picture(in_processes(2) + rule30("--automatic --devices 3"), 40, 20);
}

TEST(Rule30, DrawsItsHaloExchange) {
  const std::string file = fresh_folder() / "halos.svg";
  for (const std::string& command : {rule30("--devices 4"), rule30("--devices 4 --automatic"),
                                     in_processes(2) + rule30("--devices 2")}) {
    std::filesystem::remove(file);
    expect_picture(command + " --draw " + file, 40, 20);
    EXPECT_NE(read_file(file).find("4 ranks, 1 round, 8 messages, 8 bytes"), std::string::npos);
  }
}

TEST(Rule30, TakesAnyWidthAndLength) {
  expect_picture(rule30("--devices 3 --width 99 --steps 150"), 99, 150);
  expect_picture(rule30("--devices=4 --width=4 --steps=010"), 4, 10);
  expect_picture(rule30("--width 1 --steps 2"), 1, 2);
  expect_picture(rule30("--steps 0"), 40, 0);
}

TEST(Rule30, ByDefaultTakesDevicesThatDivideTheWidth) {
  expect_picture("WEFT_CPU_DEVICES=6 " + rule30(""), 40, 20);
}

TEST(Rule30, RefusesAWidthThatTheDevicesDoNotDivide) {
  EXPECT_TRUE(refuses(rule30("--devices 3"), "--width 40 does not divide among 3 devices"));
  EXPECT_TRUE(refuses(rule30("--devices 8 --width 4"), "--width 4 does not divide among 8"));
}

TEST(Rule30, RefusesBadFlags) {
  EXPECT_TRUE(refuses(rule30("--colour"), "--colour"));
  EXPECT_TRUE(refuses(rule30("extra"), "extra"));
  EXPECT_TRUE(refuses(rule30("--width"), "--width"));
  for (const char* value : {"0", "-4", "4.5", "4x", "wide", "''", "99999999999"}) {
    EXPECT_TRUE(refuses(rule30("--width ") + value, "--width")) << value;
  }
  EXPECT_TRUE(refuses(rule30("--devices 0"), "--devices needs a whole number of at least 1"));
  EXPECT_TRUE(refuses(rule30("--steps -1"), "--steps"));
}

TEST(Rule30, HasHelp) {
  for (const char* flag : {"--devices", "--width", "--steps"}) {
    EXPECT_TRUE(documents(rule30(""), flag)) << flag;
  }
  // These processes end without having used Weft.
  EXPECT_TRUE(documents(in_processes(2) + rule30(""), "--width"));
}

}  // namespace
}  // namespace weft::testing
