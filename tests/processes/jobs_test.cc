// Starts jobs with the real launchers of Open MPI and MPICH, and looks at how they end.
#include <cstdint>
#include <filesystem>
#include <sstream>
#include <string>

#include <gmock/gmock.h>

#include "tests/examples/process.h"

namespace weft::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

/// Keeps another GoogleTest program away from this one's report and filter.
const std::string kOutsideThisTest =
    "env -u XML_OUTPUT_FILE -u TEST_PREMATURE_EXIT_FILE -u TESTBRIDGE_TEST_ONLY ";

enum class Mpi : std::uint8_t { kOpenMpi, kMpich };

/// A job that hangs gets status 124. One that waited for the default timeout would too.
Process run_under(Mpi mpi, int processes, const std::string& command,
                  const std::string& variables = "") {
  const std::string launcher = mpi == Mpi::kOpenMpi
                                   ? in_processes(processes)
                                   : "tests/processes/mpich.sh " + std::to_string(processes) + " ";
  return run(kOutsideThisTest + variables + " timeout 400 " + launcher + command);
}

class Job : public ::testing::TestWithParam<Mpi> {
 protected:
  static Process run_job(int processes, const std::string& command,
                         const std::string& variables = "") {
    return run_under(GetParam(), processes, command, variables);
  }
};

INSTANTIATE_TEST_SUITE_P(, Job, ::testing::Values(Mpi::kOpenMpi, Mpi::kMpich),
                         [](const auto& test) {
                           return test.param == Mpi::kOpenMpi ? "OpenMpi" : "Mpich";
                         });

void expect_tests_to_pass(const Process& job) {
  EXPECT_EQ(job.status, 0) << job.out << job.err;
  EXPECT_THAT(job.out, ContainsRegex(R"(PASSED  \] [1-9])"));
}

std::string mishap(const std::string& name) { return "tests/processes/mishaps " + name; }

/// The messages of a job that must fail.
std::string last_words(const Process& job) {
  EXPECT_NE(job.status, 0);
  EXPECT_NE(job.status, 124) << "the job hangs";
  EXPECT_THAT(job.out, ::testing::Not(HasSubstr("survived")));
  return job.err;
}

TEST_P(Job, OfTwoProcessesPassesItsTests) {
  expect_tests_to_pass(run_job(2, "tests/processes/together"));
}

TEST_P(Job, OfThreeProcessesPassesItsTests) {
  expect_tests_to_pass(run_job(3, "tests/processes/together"));
}

TEST_P(Job, SharesGlobalArrays) {
  expect_tests_to_pass(
      run_job(GetParam() == Mpi::kOpenMpi ? 2 : 3, "tests/processes/global_arrays"));
}

TEST(Network, CarriesGlobalArraysOverTcp) {
  expect_tests_to_pass(run_under(Mpi::kOpenMpi, 2, "tests/processes/global_arrays",
                                 "OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo"));
}

TEST(Network, ConnectsProcessesInSeparateNamespaces) {
  const Process job = run(
      kOutsideThisTest + "timeout 400 tests/processes/namespaces.sh tests/processes/global_arrays");
  if (job.status == 77) GTEST_SKIP() << "this machine allows no network namespaces: " << job.err;
  expect_tests_to_pass(job);
}

TEST_P(Job, PassesTheStressTest) {
  expect_tests_to_pass(run_job(3, "tests/runtime/stress_test", "WEFT_ROUNDS=2000"));
}

TEST_P(Job, LoadsMpiOnlyForWorkOnSeveralProcesses) {
  const Process alone = run_job(2, "tests/processes/alone");
  EXPECT_EQ(alone.status, 0) << alone.err;
  EXPECT_THAT(alone.out, HasSubstr("6 3 on cpu:1 without MPI"));
  EXPECT_THAT(alone.out, HasSubstr("6 3 on cpu:3 without MPI"));
  EXPECT_THAT(run_job(2, mishap("none")).out, HasSubstr("process 1 of 2 has survived with MPI"));
}

TEST(Launcher, WithoutOneNothingOfMpiIsLoaded) {
  EXPECT_EQ(run(mishap("none")).out, "process 0 of 1 has survived without MPI\n");
  // Slurm sets this for a batch script too, which is one process.
  EXPECT_THAT(run("SLURM_NTASKS=2 " + mishap("none")).out,
              HasSubstr("0 of 1 has survived without"));
}

TEST(Srun, HasTasksThatWorkAloneWithoutMpi) {
  const std::filesystem::path folder = fresh_folder();
  const std::string task = "SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=2 WEFT_MPI_LIBRARY=libnothing.so ";
  EXPECT_EQ(run(task + "WEFT_DUMP=" + folder.string() + " WEFT_PROFILE=" + folder.string() +
                "/profile tests/processes/alone asks")
                .out,
            "6 3 on cpu:5 in 2 of 4 without MPI\n");
  EXPECT_TRUE(std::filesystem::exists(folder / "profile.2"));
  EXPECT_TRUE(std::filesystem::exists(folder / "process2.0001.1-traced.ir"));
  EXPECT_THAT(last_words(run(task + mishap("none"))), HasSubstr("cannot load MPI (libnothing.so"));
}

TEST(Srun, IsKnownByItsVariables) {
  const Process job =
      run_under(Mpi::kOpenMpi, 2,
                "sh -c 'exec env -u OMPI_COMM_WORLD_SIZE -u OMPI_COMM_WORLD_LOCAL_SIZE -u "
                "OMPI_COMM_WORLD_RANK SLURM_PROCID=$OMPI_COMM_WORLD_RANK SLURM_STEP_NUM_TASKS=2 " +
                    mishap("none") + "'");
  EXPECT_EQ(job.status, 0) << job.err;
  EXPECT_THAT(job.out, HasSubstr("process 1 of 2 has survived"));
}

TEST(OwnMpi, OfEachBinaryInterfacePassesItsTests) {
  std::istringstream listing(
      run(kOutsideThisTest + "tests/processes/own_open_mpi --gtest_list_tests").out);
  int tests = 0;
  for (std::string line; std::getline(listing, line);) {
    if (!line.starts_with("  ")) continue;
    const std::string filter = " --gtest_filter=OwnMpi." + line.substr(2);
    expect_tests_to_pass(run_under(Mpi::kOpenMpi, 3, "tests/processes/own_open_mpi" + filter));
    expect_tests_to_pass(run_under(Mpi::kMpich, 3, "tests/processes/own_mpich" + filter));
    expect_tests_to_pass(run_under(Mpi::kMpich, 3, "tests/processes/own_standard_abi" + filter));
    ++tests;
  }
  EXPECT_GT(tests, 0);
}

TEST_P(Job, NamesMistakesInTheSetUp) {
  EXPECT_THAT(last_words(run_job(2, mishap("none"), "WEFT_MPI_LIBRARY=libnothing.so")),
              HasSubstr("cannot load MPI (libnothing.so"));
  EXPECT_THAT(last_words(run_job(2, mishap("none"), "WEFT_COLLECTIVE_TIMEOUT=soon")),
              HasSubstr("\"soon\", but must be a positive number"));
}

TEST(Launcher, MustAgreeWithMpi) {
  const auto report = [](const std::string& variable) {
    return last_words(run_under(Mpi::kOpenMpi, 2, "env " + variable + " " + mishap("none")));
  };
  EXPECT_THAT(report("OMPI_COMM_WORLD_SIZE=3"),
              HasSubstr("has started 3 processes, but MPI connects 2"));
  EXPECT_THAT(report("OMPI_COMM_WORLD_RANK=0"), HasSubstr("numbers this process 0, but MPI 1"));
}

TEST_P(Job, WithARankThatThrowsEnds) {
  EXPECT_THAT(last_words(run_job(2, mishap("throws"))), HasSubstr("a mishap"));
  EXPECT_THAT(last_words(run_job(3, mishap("throws_in_pmap"))), HasSubstr("a mishap"));
}

TEST_P(Job, WithARankThatExitsEnds) {
  EXPECT_THAT(last_words(run_job(2, mishap("exits"))),
              ContainsRegex("mishaps.cc:[0-9]+: pmap: process 1 has exited"));
  const Process job = run_job(2, mishap("exits_with_3"));
  EXPECT_THAT(last_words(job), HasSubstr("process 1 has exited with status 3"));
  EXPECT_EQ(job.status, 3);
  EXPECT_THAT(last_words(run_job(2, mishap("exits_in_pmap"))),
              HasSubstr("process 1 has exited in the middle of a pmap"));
}

TEST_P(Job, WithARankThatIsKilledEnds) {
  const Process job = run_job(2, mishap("is_killed"));
  EXPECT_THAT(last_words(job) + job.out, HasSubstr("signal 9"));
}

TEST_P(Job, WithARankThatNeverArrivesEndsAfterTheTimeout) {
  const auto report = [](const std::string& name) {
    return last_words(run_job(2, mishap(name), "WEFT_COLLECTIVE_TIMEOUT=8"));
  };
  const std::string waited = R"(waited 8 s \(WEFT_COLLECTIVE_TIMEOUT\) for )";
  for (const char* name : {"stalls_at_once", "exits_at_once"}) {
    EXPECT_THAT(report(name), ContainsRegex(waited + "the other processes to start"));
  }
  EXPECT_THAT(report("stalls"), ContainsRegex("mishaps.cc:[0-9]+: pmap: " + waited + "process 1"));
  EXPECT_THAT(report("stalls_in_pmap"), ContainsRegex("mishaps.cc:[0-9]+: psum: " + waited));
}

}  // namespace
}  // namespace weft::testing
