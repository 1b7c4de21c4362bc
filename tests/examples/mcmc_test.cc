#include <cmath>
#include <sstream>
#include <string>

#include <gmock/gmock.h>

#include "tests/examples/process.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;

std::string mcmc(const std::string& flags) { return "examples/mcmc " + flags; }

struct Row {
  double mean = NAN, sd = NAN, low = NAN, high = NAN, n_eff = NAN, r_hat = NAN;
};

Row row_of(const std::string& table, const std::string& name) {
  Row row;
  std::istringstream(table.substr(table.find(name) + name.size())) >> row.mean >> row.sd >>
      row.low >> row.high >> row.n_eff >> row.r_hat;
  return row;
}

/// NumPyro's figures come from about 1,400 effective draws, so they have errors of their own.
void expect_near_numpyro(const Row& row, double mean, double sd) {
  const double error = sd * std::sqrt(1 / row.n_eff + 1 / 1400.0);
  EXPECT_NEAR(row.mean, mean, 4 * error);
  EXPECT_NEAR(row.sd, sd, 4 * error);
  // The posterior is all but Gaussian, and 89% of that lie within 1.6 standard deviations.
  EXPECT_NEAR(row.high - row.low, 3.2 * sd, 0.5 * sd);
  EXPECT_GT(row.n_eff, 700);
  EXPECT_LT(row.r_hat, 1.01);
}

std::string expect_posterior(const std::string& command) {
  SCOPED_TRACE(command);
  const auto [status, out, err] = run(command);
  EXPECT_EQ(status, 0) << err;
  EXPECT_THAT(out, HasSubstr("2000 points, of which 1019 are ones\n"));
  EXPECT_THAT(out, HasSubstr("iteration 3000 of 4000\niteration 4000 of 4000\n"));
  EXPECT_THAT(out, HasSubstr("\ndivergences: 0\n"));
  expect_near_numpyro(row_of(out, "coefficients[0]"), 0.981, 0.082);
  expect_near_numpyro(row_of(out, "coefficients[1]"), 2.127, 0.115);
  expect_near_numpyro(row_of(out, "coefficients[2]"), 3.114, 0.149);
  expect_near_numpyro(row_of(out, "intercept"), 0.036, 0.073);
  return err;
}

int count_of(const std::string& text, const std::string& part) {
  int count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

TEST(McmcExample, MatchesNumPyroByEveryChainMethod) {
  for (const char* method : {"sequential", "vectorized", "parallel"}) {
    EXPECT_EQ(expect_posterior(mcmc("--chain-method ") + method), "");
  }
}

TEST(McmcExample, MatchesNumPyroByHmcAndWarnsOfTooFewDevices) {
  EXPECT_THAT(expect_posterior(mcmc("--algorithm hmc --devices 1")),
              HasSubstr("warning: 2 parallel chains need as many devices, not 1"));
}

TEST(McmcExample, PlotsATraceAndAHistogramOfEachParameterOnce) {
  const std::string file = fresh_folder() / "posterior.svg";
  const auto [status, out, err] =
      run(in_processes(2) + mcmc("--chains 3 --warmup 50 --draws 50 --plot '" + file + "'"));
  ASSERT_EQ(status, 0) << err;
  EXPECT_EQ(count_of(out, "r_hat"), 1);
  const std::string picture = read_file(file);
  for (const char* name : {"coefficients[0]", "coefficients[2]", "intercept"}) {
    EXPECT_EQ(count_of(picture, name), 2) << name;
  }
  EXPECT_THAT(picture, HasSubstr("chain 2"));
}

// With no warm-up to amplify their rounding, the two back ends make the same chains.
TEST(McmcExample, RunsOnSimulatedGpus) {
  const std::string small = mcmc("--points 8 --warmup 0 --draws 20 --chain-method ");
  const Row expected = row_of(run(small + "sequential").out, "coefficients[2]");
  EXPECT_GT(expected.sd, 0);
  for (const char* method : {"vectorized", "parallel"}) {
    const auto [status, out, err] = run(
        "LD_LIBRARY_PATH=tools/gpu_simulator WEFT_BACKEND=cuda WEFT_SIM_GPUS=2 " + small + method);
    ASSERT_EQ(status, 0) << err;
    EXPECT_EQ(err, "");
    EXPECT_NEAR(row_of(out, "coefficients[2]").mean, expected.mean, 0.005) << method;
  }
}

TEST(McmcExample, RefusesBadFlags) {
  EXPECT_TRUE(refuses(mcmc("--chain-method fast"), "vectorized"));
  EXPECT_TRUE(refuses(mcmc("--algorithm gibbs"), "nuts"));
  EXPECT_TRUE(refuses(mcmc("--plot no/such/folder.svg"), "no/such/folder.svg"));
  for (const std::string flag : {"--chains", "--draws", "--points", "--devices"}) {
    EXPECT_TRUE(refuses(mcmc(flag + " 0"), flag));
    EXPECT_TRUE(documents(mcmc(""), flag));
  }
}

TEST(McmcBench, PrintsItsTimesAndSavesTheDraws) {
  const std::string file = fresh_folder() / "draws.npy";
  EXPECT_THAT(run("bench/mcmc --save '" + file + "'").out,
              ::testing::MatchesRegex(R"(\{"seconds": [0-9.e-]+, "cpu_seconds": [0-9.e-]+\})"
                                      "\n"));
  EXPECT_THAT(read_file(file), HasSubstr("'shape': (2, 1000, 4)"));
}

}  // namespace
}  // namespace weft::testing
