// Whole programs on simulated GPUs, and the choice of a platform when they start.
#include <cmath>
#include <filesystem>
#include <string>
#include <vector>

#include <dlfcn.h>
#include <gmock/gmock.h>

#include "tests/examples/training.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

std::string with_gpus(int count) {
  return "LD_LIBRARY_PATH=$PWD/tools/gpu_simulator WEFT_SIM_GPUS=" + std::to_string(count) + " ";
}

/// Shows a program the simulated driver, and no cuBLAS or NCCL but what `folder` gets later.
std::string with_driver_alone(const std::string& folder) {
  run("cp tools/gpu_simulator/libcuda.so.1 " + folder);
  return "PATH=/none CONDA_PREFIX= HOME=/none CUDA_HOME=/none LD_LIBRARY_PATH=" + folder +
         " WEFT_SIM_GPUS=2 ";
}

bool is_installed(const char* library) { return dlopen(library, RTLD_LAZY) != nullptr; }

TEST(Platform, IsCudaWhenThereAreGpus) {
  const Process process = run(with_gpus(2) + "examples/devices --list");
  EXPECT_THAT(process.out, ::testing::MatchesRegex("cuda:0 .*simulated.*\ncuda:1 .*simulated.*\n"));
  EXPECT_EQ(process.err, "");
}

TEST(Platform, IsTheCpuWithoutGpusOrOnRequest) {
  for (const std::string& setting : {with_gpus(0), with_gpus(2) + "WEFT_BACKEND=cpu "}) {
    const Process process = run(setting + "examples/devices --list");
    EXPECT_THAT(process.out, StartsWith("cpu:0"));
    EXPECT_EQ(process.err, "");
  }
}

TEST(Platform, IsTheCpuWithANoteWhenTheGpusAreTooOld) {
  const Process process = run(with_gpus(1) + "WEFT_SIM_CHIP=sm_70 examples/devices --list");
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

class Libraries : public ::testing::Test {
 protected:
  void SetUp() override {
    if (is_installed("libnccl.so.2") || is_installed("libcublas.so.13") ||
        is_installed("libcublas.so.12")) {
      GTEST_SKIP() << "the loader finds the real libraries";
    }
  }

  void install(const std::string& library, const std::string& path) const {
    run("install -D tools/gpu_simulator/" + library + " " + folder_ + "/" + path);
  }

  /// It has products and collectives.
  Process train(const std::string& setting) const {
    return run(with_driver_alone(folder_) + setting + " examples/mnist --devices 2 --epochs 1" +
               " --batch 8" + few_digits(folder_, 16, 9));
  }

  const std::string folder_ = fresh_folder();
};

TEST_F(Libraries, AMissingOneIsNamedWhenItIsNeeded) {
  const std::string setting = with_driver_alone(folder_);
  EXPECT_EQ(run(setting + "examples/rule30 --devices 1").status, 0);
  EXPECT_THAT(run(setting + "examples/rule30 --devices 2").err, HasSubstr("cannot load NCCL"));
  const std::string error = run(setting + "examples/mnist --devices 1").err;
  EXPECT_THAT(error, HasSubstr("cannot load cuBLAS"));
  EXPECT_THAT(error, HasSubstr("LD_LIBRARY_PATH"));
}

TEST_F(Libraries, AreFoundWherePipPutsThem) {
  const std::string packages = ".local/lib/python3.12/site-packages/nvidia/";
  install("libcublas.so.13", packages + "cu13/lib/libcublas.so.13");
  install("libnccl.so.2", packages + "nccl/lib/libnccl.so.2");
  run("mkdir " + folder_ + "/.local/bin");
  for (const std::string& setting : {"VIRTUAL_ENV=" + folder_ + "/.local", "HOME=" + folder_,
                                     "PATH=/none:" + folder_ + "/.local/bin"}) {
    const Process process = train(setting);
    EXPECT_EQ(process.status, 0) << setting << '\n' << process.err;
  }
}

TEST_F(Libraries, CublasIsOneThatTheDriverCanRun) {
  install("libnccl.so.2", "lib64/libnccl.so.2");
  install("libcublas.so.13", "lib64/libcublas.so.13");
  const std::string old_driver = "WEFT_SIM_DRIVER=12040 CUDA_HOME=" + folder_;
  EXPECT_THAT(train(old_driver).err, HasSubstr("cannot load cuBLAS (libcublas.so.12"));
  install("libcublas.so.13", "lib64/libcublas.so.12");
  EXPECT_EQ(train(old_driver).status, 0);
}

TEST(Nccl, MustBeRecent) {
  const std::string rule30 = " examples/rule30 --devices 2";
  EXPECT_THAT(run(with_gpus(2) + "WEFT_SIM_NCCL=22605" + rule30).err,
              HasSubstr("NCCL 2.26 is too old: collectives on GPUs need 2.27"));
  EXPECT_EQ(run(with_gpus(2) + "WEFT_SIM_NCCL=22700" + rule30).status, 0);
}

TEST(Nccl, TheLastWaitForAnotherProcessEndsAfterTheTimeout) {
  const Process job =
      run(with_gpus(1) + "WEFT_COLLECTIVE_TIMEOUT=8 " + in_processes(2) + "tests/gpu/endless_rank");
  EXPECT_NE(job.status, 0);
  EXPECT_THAT(job.err, HasSubstr("the GPU has not finished in 8 s"));
}

TEST(Platform, ProcessesOfOneMachineDivideItsGpus) {
  const Process process =
      run(with_gpus(4) + in_processes(2) + "examples/devices --list | cut -c1-6 | sort");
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

TEST(LeNet, LearnsOnTwoGpusAsOnTheCpuAndResumesThere) {
  const std::filesystem::path folder = fresh_folder();
  const std::string lenet =
      "examples/lenet --devices 2 --batch 8 --momentum 0.9" + few_digits(folder, 16, 9);
  const std::vector<Epoch> expected = epochs_of(run("WEFT_BACKEND=cpu " + lenet + "--epochs 2"));
  ASSERT_EQ(expected.size(), 2);
  for (const int epoch : {1, 2}) {
    const std::string flags = "--logdir " + folder.string() + " --epochs " + std::to_string(epoch);
    const std::vector<Epoch> actual = epochs_of(run(with_gpus(2) + lenet + flags), epoch);
    ASSERT_EQ(actual.size(), 1);
    EXPECT_NEAR(actual[0].train_loss, expected[epoch - 1].train_loss, 2e-4);
    EXPECT_EQ(actual[0].test_accuracy, expected[epoch - 1].test_accuracy);
  }
}

/// The figures after `labels` are those of the CPU, which the example's own test checks.
void expect_figures_of_the_cpu(int gpus, const std::string& command,
                               const std::vector<std::string>& labels) {
  const Process cpu = run("WEFT_BACKEND=cpu " + command), gpu = run(with_gpus(gpus) + command);
  ASSERT_EQ(gpu.status, 0) << gpu.err;
  for (const std::string& label : labels) {
    const double expected = number_after(label, cpu.out);
    EXPECT_NEAR(number_after(label, gpu.out), expected, 2e-4 * std::abs(expected)) << label;
  }
}

TEST(Ntk, ClassifiesOnTwoGpusAsOnTheCpu) {
  expect_figures_of_the_cpu(2,
                            "examples/ntk --devices 2 --train 64 --test 32 --width 16 --block 16",
                            {"f32[32,64]  mean", "f32[64,64]  mean", "test accuracy"});
}

TEST(Heat, RecoversTheDiffusivityOnFourGpusOrFewer) {
  const std::string heat = "examples/heat --size 16 --steps 8 --plot /dev/null";
  for (const int gpus : {4, 1}) {
    expect_figures_of_the_cpu(gpus, heat, {"misfit", "slope", "recovered"});
  }
}

TEST(Devices, ChecksEveryCollectiveOnGpusAndCallsThemSimulated) {
  for (const std::string& start : {with_gpus(3), with_gpus(2) + in_processes(2)}) {
    const Process process = run(start + "examples/devices --kib 4 --repeats 1");
    EXPECT_EQ(process.status, 0) << process.err;
    EXPECT_THAT(process.out, ::testing::ContainsRegex("\ncuda:1 .*\nall_to_all +ok"));
    EXPECT_THAT(process.err, HasSubstr("those of a simulator"));
  }
}

}  // namespace
}  // namespace weft::testing
