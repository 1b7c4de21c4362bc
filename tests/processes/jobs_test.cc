// Starts jobs with the real mpirun, and looks at how they end.
#include <string>

#include <gmock/gmock.h>

#include "tests/examples/process.h"

namespace weft::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

/// A job that hangs gets status 124. One that waited for the default timeout would too.
Process run_job(int processes, const std::string& command, const std::string& variables = "") {
  return run("env -u XML_OUTPUT_FILE -u TEST_PREMATURE_EXIT_FILE -u TESTBRIDGE_TEST_ONLY " +
             variables + " timeout 400 " + in_processes(processes) + command);
}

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

TEST(Job, OfTwoProcessesPassesItsTests) {
  expect_tests_to_pass(run_job(2, "tests/processes/together"));
}

TEST(Job, OfThreeProcessesPassesItsTests) {
  expect_tests_to_pass(run_job(3, "tests/processes/together"));
}

TEST(Job, PassesTheStressTest) {
  expect_tests_to_pass(run_job(3, "tests/runtime/stress_test", "WEFT_ROUNDS=2000"));
}

TEST(Launcher, WithoutOneNothingOfMpiIsLoaded) {
  EXPECT_EQ(run(mishap("none")).out, "process 0 of 1 has survived without MPI\n");
  // Slurm sets this for a batch script too, which is one process.
  EXPECT_THAT(run("SLURM_NTASKS=2 " + mishap("none")).out,
              HasSubstr("0 of 1 has survived without"));
  EXPECT_THAT(run_job(2, mishap("none")).out, HasSubstr("process 1 of 2 has survived with MPI"));
}

TEST(Launcher, IsAlsoKnownByTheVariableOfSrun) {
  const Process job =
      run_job(2, "env -u OMPI_COMM_WORLD_SIZE SLURM_STEP_NUM_TASKS=2 " + mishap("none"));
  EXPECT_EQ(job.status, 0) << job.err;
  EXPECT_THAT(job.out, HasSubstr("process 1 of 2 has survived"));
}

TEST(Launcher, MayHaveStartedAProgramThatUsesMpiItself) {
  const Process job = run_job(2, mishap("none_with_own_mpi"));
  EXPECT_EQ(job.status, 0) << job.err;
  EXPECT_THAT(job.out, HasSubstr("process 1 of 2 has survived"));
}

TEST(Launcher, MistakesInTheSetUpAreNamed) {
  EXPECT_THAT(last_words(run_job(2, mishap("none"), "WEFT_MPI_LIBRARY=libnothing.so")),
              HasSubstr("cannot load Open MPI (libnothing.so"));
  EXPECT_THAT(last_words(run_job(2, mishap("none"), "WEFT_COLLECTIVE_TIMEOUT=soon")),
              HasSubstr("\"soon\", but must be a positive number"));
  EXPECT_THAT(last_words(run_job(2, "env OMPI_COMM_WORLD_SIZE=3 " + mishap("none"))),
              HasSubstr("has started 3 processes, but MPI connects 2"));
}

TEST(Rank, ThatThrowsEndsTheJob) {
  EXPECT_THAT(last_words(run_job(2, mishap("throws"))), HasSubstr("a mishap"));
  EXPECT_THAT(last_words(run_job(3, mishap("throws_in_pmap"))), HasSubstr("a mishap"));
}

TEST(Rank, ThatExitsEndsTheJob) {
  EXPECT_THAT(last_words(run_job(2, mishap("exits"))),
              ContainsRegex("mishaps.cc:[0-9]+: pmap: process 1 has exited"));
  EXPECT_THAT(last_words(run_job(2, mishap("exits_at_once"))), HasSubstr("process 1 has exited"));
  const Process job = run_job(2, mishap("exits_with_3"));
  EXPECT_THAT(last_words(job), HasSubstr("process 1 has exited with status 3"));
  EXPECT_EQ(job.status, 3);
  EXPECT_THAT(last_words(run_job(2, mishap("exits_in_pmap"))),
              HasSubstr("process 1 has exited in the middle of a pmap"));
}

TEST(Rank, ThatIsKilledEndsTheJob) {
  EXPECT_THAT(last_words(run_job(2, mishap("is_killed"))), HasSubstr("signal 9"));
}

TEST(Rank, ThatNeverArrivesIsReportedAfterTheTimeout) {
  const auto report = [](const std::string& name) {
    return last_words(run_job(2, mishap(name), "WEFT_COLLECTIVE_TIMEOUT=8"));
  };
  const std::string waited = R"(waited 8 s \(WEFT_COLLECTIVE_TIMEOUT\) for )";
  EXPECT_THAT(report("stalls_at_once"), ContainsRegex(waited + "the other processes to start"));
  EXPECT_THAT(report("stalls"), ContainsRegex("mishaps.cc:[0-9]+: pmap: " + waited + "process 1"));
  EXPECT_THAT(report("stalls_in_pmap"), ContainsRegex("mishaps.cc:[0-9]+: psum: " + waited));
}

}  // namespace
}  // namespace weft::testing
