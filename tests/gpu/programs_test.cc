// Whole programs on simulated GPUs, and the choice of a platform when they start.
#include <string>

#include <dlfcn.h>
#include <gmock/gmock.h>

#include "tests/examples/process.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

std::string with_gpus(int count) {
  return "LD_LIBRARY_PATH=$PWD/tools/gpu_simulator WEFT_SIM_GPUS=" + std::to_string(count) + " ";
}

/// Shows a program the simulated driver, and neither cuBLAS nor NCCL.
std::string with_driver_alone() {
  const std::string folder = fresh_folder();
  run("cp tools/gpu_simulator/libcuda.so.1 " + folder);
  return "LD_LIBRARY_PATH=" + folder + " WEFT_SIM_GPUS=2 ";
}

bool is_installed(const char* library) { return dlopen(library, RTLD_LAZY) != nullptr; }

TEST(Platform, IsCudaWhenThereAreGpus) {
  const Process process = run(with_gpus(2) + "examples/devices");
  EXPECT_THAT(process.out, ::testing::MatchesRegex("cuda:0 .*simulated.*\ncuda:1 .*simulated.*\n"));
  EXPECT_EQ(process.err, "");
}

TEST(Platform, IsTheCpuWithoutGpusOrOnRequest) {
  for (const std::string& setting : {with_gpus(0), with_gpus(2) + "WEFT_BACKEND=cpu "}) {
    const Process process = run(setting + "examples/devices");
    EXPECT_THAT(process.out, StartsWith("cpu:0"));
    EXPECT_EQ(process.err, "");
  }
}

TEST(Platform, IsTheCpuWithANoteWhenTheGpusAreTooOld) {
  const Process process = run(with_gpus(1) + "WEFT_SIM_CHIP=sm_70 examples/devices");
  EXPECT_THAT(process.out, StartsWith("cpu:0"));
  EXPECT_THAT(process.err, HasSubstr("compute capability 7.0"));
}

TEST(Platform, AskingForCudaSaysWhatIsMissing) {
  const std::string program = "WEFT_BACKEND=cuda examples/devices";
  EXPECT_TRUE(refuses(with_gpus(0) + program, "finds no GPU"));
  EXPECT_TRUE(refuses(with_gpus(1) + "WEFT_SIM_DRIVER=11040 " + program, "CUDA 11.4"));
  EXPECT_TRUE(refuses(with_gpus(1) + "WEFT_SIM_CHIP=sm_61 " + program, "needs 7.5"));
  EXPECT_TRUE(refuses("WEFT_BACKEND=tpu examples/devices", "must be cpu or cuda"));
  if (!is_installed("libcuda.so.1")) EXPECT_TRUE(refuses(program, "cannot load the NVIDIA driver"));
}

TEST(Platform, AMissingLibraryIsNamedWhenItIsNeeded) {
  if (is_installed("libnccl.so.2") || is_installed("libcublas.so.13") ||
      is_installed("libcublas.so.12")) {
    GTEST_SKIP() << "the loader finds the real libraries";
  }
  const std::string setting = with_driver_alone();
  EXPECT_EQ(run(setting + "examples/rule30 --devices 1").status, 0);
  EXPECT_THAT(run(setting + "examples/rule30 --devices 2").err, HasSubstr("cannot load NCCL"));
  EXPECT_THAT(run(setting + "examples/mnist --devices 1").err, HasSubstr("cannot load cuBLAS"));
}

TEST(Platform, ProcessesOfOneMachineDivideItsGpus) {
  const Process process =
      run(with_gpus(4) + in_processes(2) + "examples/devices | cut -c1-6 | sort");
  EXPECT_EQ(process.out, "cuda:0\ncuda:1\ncuda:2\ncuda:3\n") << process.err;
}

/// The test of the example compares the CPU's picture with a plain loop's.
void expect_picture(const std::string& command) {
  const std::string expected = run("WEFT_BACKEND=cpu examples/rule30").out;
  const Process process = run(command);
  EXPECT_EQ(process.status, 0) << process.err;
  EXPECT_THAT(process.out, HasSubstr("***"));
  EXPECT_EQ(process.out, expected);
}

TEST(Rule30, RunsOnFourGpusOfEveryChip) {
  for (const std::string chip : {"sm_75", "sm_86", "sm_120"}) {
    expect_picture(with_gpus(4) + "WEFT_SIM_CHIP=" + chip + " examples/rule30 --devices 4");
  }
}

TEST(Rule30, RunsAsTwoProcessesWithAGpuEach) {
  expect_picture(with_gpus(1) + in_processes(2) + "examples/rule30 --devices 1");
}

TEST(Mnist, ReachesTheAccuracyOfJaxOnTwoGpus) {
  const Process process = run(with_gpus(2) + "examples/mnist --devices 2 --epochs 1");
  const std::string label = "epoch 1  test accuracy ";
  ASSERT_THAT(process.out, StartsWith(label)) << process.err;
  EXPECT_NEAR(std::stod(process.out.substr(label.size())), 0.829, 0.002);
}

}  // namespace
}  // namespace weft::testing
