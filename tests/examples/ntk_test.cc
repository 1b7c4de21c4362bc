#include <string>

#include <gmock/gmock.h>

#include "tests/examples/process.h"

namespace weft::testing {
namespace {

std::string ntk(const std::string& flags) {
  return "examples/ntk --train 256 --test 128 --width 32 " + flags;
}

// The figures are those of reference.py, which multiplies whole Jacobians in f64.
TEST(Ntk, EqualsJaxByEitherMethodHoweverTheWorkIsCut) {
  for (const std::string& command :
       {ntk("--devices 1 --block 256"), ntk("--devices 4 --block 16"),
        ntk("--devices 2 --block 32 --method jacobians"), in_processes(2) + ntk("--devices 2")}) {
    SCOPED_TRACE(command);
    const auto [status, out, err] = run(command);
    EXPECT_EQ(status, 0) << err;
    EXPECT_THAT(out,
                ::testing::MatchesRegex("test kernel[^\n]*\ntrain kernel[^\n]*\ntest acc[^\n]*\n"));
    EXPECT_NEAR(number_after("f32[128,256]  mean", out), 18.4690, 0.001);
    EXPECT_NEAR(number_after("f32[256,256]  mean", out), 20.8443, 0.001);
    EXPECT_NEAR(number_after("test accuracy", out), 99.0 / 128, 0.0001);
  }
}

TEST(Ntk, ShowsAProgressBarOnATerminal) {
  EXPECT_ON_TERMINAL(ntk("--devices 1 --block 64"), R"(train kernel  \[#{30}\.{10}\]  75%)");
}

TEST(Ntk, RefusesBadFlags) {
  EXPECT_TRUE(refuses(ntk("--devices 3"), "--test 128 does not divide among 3 devices"));
  EXPECT_TRUE(refuses(ntk("--devices 2 --train 255"), "--train 255 does not divide among 2"));
  EXPECT_TRUE(refuses(ntk("--devices 1 --block 100"), "do not divide into blocks of 100"));
  EXPECT_TRUE(refuses(ntk("--test 2048"), "--test 2048 is more than the 1024 images"));
  EXPECT_TRUE(refuses(ntk("--method guess"), "--method"));
  EXPECT_TRUE(refuses(ntk("--data nowhere"), "nowhere: no such folder"));
  EXPECT_TRUE(documents(ntk(""), "--devices"));
}

}  // namespace
}  // namespace weft::testing
