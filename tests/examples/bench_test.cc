#include <array>
#include <cstring>
#include <filesystem>
#include <string>

#include <gmock/gmock.h>

#include "tests/examples/process.h"

namespace weft::testing {
namespace {

TEST(Bench, PrintsALineOfJsonAndSavesEachOutput) {
  const std::filesystem::path folder = fresh_folder() / "outputs";
  const Process process = run("bench/bench --save '" + folder.string() + "' rule30_call");
  EXPECT_EQ(process.status, 0) << process.err;
  EXPECT_THAT(process.out, ::testing::MatchesRegex(R"(\{"name": "rule30_call", )"
                                                   R"("first_s": [0-9.e-]+, )"
                                                   R"("median_s": [0-9.e-]+\})"
                                                   "\n"));
  EXPECT_THAT(read_file(folder / "rule30_call.0.npy"),
              ::testing::HasSubstr("'<f4', 'fortran_order': False, 'shape': (2, 20)"));
}

TEST(Bench, ListsEachWorkloadWithItsSuiteAndTopic) {
  const auto count = [](const std::string& text) {
    return std::stoi(run("bench/bench --list | grep -c '" + text + "'").out);
  };
  EXPECT_EQ(count(R"("suite": "science")"), 16);
  EXPECT_EQ(count(R"("suite": "gradbench")"), 11);
  EXPECT_EQ(count(R"("suite": "models")"), 15);
  EXPECT_EQ(count(R"("suite": "")"), 19);
  EXPECT_EQ(count(R"({"name": "ilqr", "suite": "science", "topic": "robotics"})"), 1);
}

TEST(Bench, RunsTheFieldAndSavesDoublesAndIntegersAsTheyAre) {
  const std::filesystem::path folder = fresh_folder();
  const Process process =
      run("bench/bench --seconds 0 --save '" + folder.string() + "' arm3_grad saddle top_k");
  EXPECT_EQ(process.status, 0) << process.err;
  EXPECT_THAT(read_file(folder / "arm3_grad.0.npy"),
              ::testing::HasSubstr("'<f8', 'fortran_order': False, 'shape': (200, 3)"));
  EXPECT_THAT(read_file(folder / "top_k.0.npy"),
              ::testing::HasSubstr("'<i4', 'fortran_order': False, 'shape': (1, 1)"));

  // The saddle point of |x|^2 - |y|^2 is at 0.
  const std::string saddle = read_file(folder / "saddle.0.npy");
  std::array<double, 4> point;
  ASSERT_GT(saddle.size(), sizeof point);
  std::memcpy(point.data(), saddle.data() + saddle.size() - sizeof point, sizeof point);
  EXPECT_THAT(point, ::testing::Each(::testing::DoubleNear(0, 1e-4)));
}

TEST(Bench, WaitsForItsTurnAndRunsNothingIfThatNeverComes) {
  EXPECT_THAT(run("echo | bench/bench --wait --seconds 0 jit_call").out,
              ::testing::StartsWith("\n{\"name\": \"jit_call\""));
  EXPECT_EQ(run("bench/bench --wait jit_call </dev/null").out, "\n");
}

TEST(Bench, RefusesAnUnknownNameBeforeItRunsAny) {
  EXPECT_TRUE(refuses("bench/bench jit_call sofmax", "sofmax"));
}

}  // namespace
}  // namespace weft::testing
