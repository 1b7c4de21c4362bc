// `lenet`, and the training loop that it shares with `mnist`.
#include "tests/examples/training.h"

#include <algorithm>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include <gmock/gmock.h>
#include <sys/file.h>

namespace weft::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::StartsWith;

/// Starts a command, and kills it with SIGKILL once `is_time`. Gives whether it was still running.
bool kill_when(const std::string& command, const std::function<bool()>& is_time) {
  const std::string script = "exec " + command + " >/dev/null 2>&1";
  const pid_t child = fork();
  if (child == 0) _exit(execl("/bin/sh", "sh", "-c", script.c_str(), nullptr));
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (is_time()) kill(child, SIGKILL);
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
  return WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
}

std::set<std::string> files_in(const fs::path& folder) {
  std::set<std::string> names;
  std::error_code none_yet;
  for (const auto& entry : fs::directory_iterator(folder, none_yet))
    names.insert(entry.path().filename());
  return names;
}

/// Ten steps make an epoch, and the test images fill no whole number of batches.
class Training : public ::testing::Test {
 protected:
  std::string at(const std::string& name) const { return folder / name; }

  void expect_same_files(const std::string& first, const std::string& second) const {
    EXPECT_THAT(files_in(at(first)), ::testing::ElementsAre("checkpoint.safetensors", "final",
                                                            "loss.svg", "summary.csv"));
    ASSERT_EQ(files_in(at(first)), files_in(at(second)));
    for (const std::string& name : files_in(at(first))) {
      EXPECT_TRUE(read_file(folder / first / name) == read_file(folder / second / name)) << name;
    }
  }

  std::string logged_in(const std::string& name) const {
    return " --logdir " + at(name) + " --save " + at(name + "/final") + " ";
  }

  const fs::path folder = fresh_folder();
  const std::string recipe =
      few_digits(folder, 250, 601) + "--batch 24 --epochs 2 --lr 0.02 --decay 0.5 --momentum 0.9 ";
  const std::string lenet = "examples/lenet" + recipe, mnist = "examples/mnist" + recipe;
};

/// The figures are those of reference.py.
void expect_the_epochs_of_jax(const Process& process) {
  const std::vector<Epoch> expected = {{0.32945, 0.19583, 2.26187}, {0.50582, 0.51667, 1.97641}};
  const std::vector<Epoch> actual = epochs_of(process);
  ASSERT_EQ(actual.size(), 2);
  for (const int i : {0, 1}) {
    // Rounding may tip one image over.
    EXPECT_NEAR(actual[i].test_accuracy, expected[i].test_accuracy, 1.1 / 601);
    EXPECT_NEAR(actual[i].train_accuracy, expected[i].train_accuracy, 1.1 / 240);
    EXPECT_NEAR(actual[i].train_loss, expected[i].train_loss, 1e-3);
  }
}

TEST_F(Training, LeNetLearnsAsInJaxOnOneDeviceAndSaysThatItIsAlone) {
  const Process process = run(lenet + "--devices 1");
  expect_the_epochs_of_jax(process);
  EXPECT_EQ(process.err, "one device, so training locally\n");
}

TEST_F(Training, LeNetLearnsAsInJaxOnSeveralDevicesAndProcesses) {
  for (const std::string& command :
       {lenet + "--devices 3", in_processes(2) + lenet + "--devices 2"}) {
    const Process process = run(command);
    expect_the_epochs_of_jax(process);
    EXPECT_EQ(process.err, "");
  }
}

TEST_F(Training, SavedParametersGiveTheSameAccuracyHoweverTheTestImagesAreSplit) {
  const std::vector<Epoch> epochs = epochs_of(run(lenet + logged_in("log")));
  ASSERT_EQ(epochs.size(), 2);
  for (const std::string& flags :
       {"--devices 1 --load " + at("log/final"), "--devices 8 --load " + at("log/final"),
        "--devices 2 --load " + at("log/checkpoint.safetensors")}) {
    const Process process = run(lenet + "--epochs 0 " + flags);
    EXPECT_THAT(process.out, StartsWith("epoch 0  test accuracy ")) << process.err;
    EXPECT_EQ(number_after("accuracy", process.out), epochs[1].test_accuracy) << flags;
  }
}

TEST_F(Training, MnistShufflesOnRequestAndTakesASeed) {
  const auto loss = [&](const char* flags) {
    return epochs_of(run(mnist + "--epochs 1 --batch 25 " + flags)).at(0).train_loss;
  };
  EXPECT_NE(loss("--shuffle"), loss(""));
  // With no learning the order cannot matter, if every image comes once.
  const double untrained = loss("--lr 0");
  EXPECT_NEAR(loss("--lr 0 --shuffle"), untrained, 1.1e-4);
  EXPECT_NE(loss("--lr 0 --seed 1"), untrained);
}

TEST_F(Training, TheSummaryHasTheMeansSinceTheRowBefore) {
  const auto epochs = epochs_of(run(mnist + "--summary-every 4" + logged_in("log")));
  ASSERT_EQ(epochs.size(), 2);
  const std::string table = read_file(at("log/summary.csv"));
  EXPECT_THAT(table,
              ::testing::MatchesRegex("step,train_loss,train_accuracy,test_accuracy\n"
                                      "((4|8|12|16)(,[0-9.]+){2},\n|[12]0(,[0-9.]+){3}\n){6}"));
  const auto loss = [&](const std::string& step) { return number_after("\n" + step + ",", table); };
  EXPECT_NEAR((4 * loss("4") + 4 * loss("8") + 2 * loss("10")) / 10, epochs[0].train_loss, 1e-4);
  EXPECT_NEAR(std::stod(table.substr(table.rfind(',') + 1)), epochs[1].test_accuracy, 1e-4);
  EXPECT_THAT(read_file(at("log/loss.svg")), ::testing::ContainsRegex("^<svg.*>Loss<.*</svg>\n$"));
}

TEST_F(Training, EndsWithTheSameBitsHoweverOftenItIsKilled) {
  const std::string command =
      lenet + "--devices 2 --epochs 4 --summary-every 1 --checkpoint-every 3";
  const std::vector<Epoch> unbroken = epochs_of(run(command + logged_in("unbroken")));
  ASSERT_EQ(unbroken.size(), 4);

  const auto has_row = [&](int step) {
    return [&, row = "\n" + std::to_string(step) + ","] {
      return fs::exists(at("killed/summary.csv")) &&
             read_file(at("killed/summary.csv")).find(row) != std::string::npos;
    };
  };
  const auto is_saving = [&] {
    return std::ranges::any_of(files_in(at("killed")),
                               [](auto& name) { return name.ends_with(".tmp"); });
  };
  const std::string victim = command + logged_in("killed");
  EXPECT_TRUE(kill_when(victim, has_row(1)));
  EXPECT_TRUE(kill_when(victim, has_row(5)));
  kill_when(victim, is_saving);
  kill_when(victim, has_row(10));
  kill_when(victim, has_row(21));
  kill_when(victim, has_row(32));

  const Process last = run(victim);
  EXPECT_GE(number_after("resuming from step", last.err), 30);
  EXPECT_EQ(number_after("epoch 4  test accuracy", last.out), unbroken[3].test_accuracy);
  expect_same_files("unbroken", "killed");
}

TEST_F(Training, SeveralProcessesResumeFromWhatTheFirstHasWritten) {
  const std::string flags = "--shuffle --summary-every 3 ";
  epochs_of(run(mnist + flags + "--devices 2" + logged_in("alone")));
  // Each process is told of another folder, as if they shared no disk.
  const auto job = [&](const std::string& more) {
    return run(in_processes(2) + "sh -c '" + mnist + flags + more + " --devices 1" +
               logged_in("rank$OMPI_COMM_WORLD_RANK") + "'");
  };
  EXPECT_EQ(epochs_of(job("--epochs 1")).size(), 1);
  const Process resumed = job("--epochs 2");
  EXPECT_EQ(epochs_of(resumed, 2).size(), 1);
  EXPECT_EQ(resumed.err, "resuming from step 10 of " + at("rank0/checkpoint.safetensors\n"));
  EXPECT_FALSE(fs::exists(at("rank1")));

  epochs_of(run(in_processes(2) + mnist + flags + "--devices 1" + logged_in("unbroken")));
  expect_same_files("unbroken", "rank0");
  EXPECT_NEAR(number_after("\n20,", read_file(at("rank0/summary.csv"))),
              number_after("\n20,", read_file(at("alone/summary.csv"))), 1e-4);
}

TEST_F(Training, RefusesTheCheckpointOfAnotherModelOrRunAndLosesNothing) {
  epochs_of(run(mnist + logged_in("log")));
  fs::copy(at("log"), at("before"));
  const std::string again = mnist + logged_in("log");
  EXPECT_TRUE(refuses(lenet + logged_in("log"),
                      "another model: conv1.b is missing in the file, but f32[20] in this model"));
  EXPECT_TRUE(refuses(lenet + "--load " + at("log/final"), "final is of another model: conv1.b"));
  EXPECT_TRUE(refuses(again + "--batch 12", "--batch is 24 in the file, but 12 now"));
  EXPECT_TRUE(refuses(again + "--momentum 0", "--momentum is 0.9 in the file, but 0 now"));
  EXPECT_TRUE(refuses(again + "--shuffle", "--shuffle is 0 in the file"));
  EXPECT_TRUE(refuses(again + "--data examples/data/mnist", "another run: --data"));
  EXPECT_TRUE(refuses(again + "--epochs 1", "is at step 20, but --epochs 1 ends at step 10"));
  EXPECT_TRUE(refuses(again + "--clobber --load nowhere", "nowhere"));
  expect_same_files("before", "log");

  std::string narrower = read_file(at("log/final"));
  narrower.replace(narrower.find("[1024,10]"), 9, "[10,1024]");
  write_file(at("other"), narrower);
  EXPECT_TRUE(refuses(mnist + "--load " + at("other"),
                      "layers.2.w is f32[10,1024] in the file, but f32[1024,10] in this model"));
  fs::resize_file(at("log/checkpoint.safetensors"), 5000);
  EXPECT_TRUE(refuses(again, "checkpoint.safetensors: the file is truncated"));

  EXPECT_EQ(epochs_of(run(again + "--clobber")).size(), 2);
  expect_same_files("before", "log");
}

TEST_F(Training, WaitsForAnotherRunInItsFolder) {
  const int other = open(folder.c_str(), O_RDONLY | O_CLOEXEC);
  ASSERT_EQ(flock(other, LOCK_EX), 0);
  write_file(at("errors"), "");
  std::jthread finish([&](const std::stop_token& stop) {
    while (!stop.stop_requested() && read_file(at("errors")).empty()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    EXPECT_FALSE(fs::exists(at("summary.csv")));
    close(other);
  });
  EXPECT_EQ(epochs_of(run(mnist + "--logdir " + folder.string() + " 2>" + at("errors"))).size(), 2);
  EXPECT_THAT(read_file(at("errors")), StartsWith("waiting for the other run"));
}

TEST_F(Training, RefusesBadFlagsBeforeItTrains) {
  EXPECT_TRUE(refuses(lenet + "--save nowhere/file", "nowhere/file: cannot write the file"));
  EXPECT_TRUE(refuses(lenet + "--save .", "Is a directory"));
  EXPECT_TRUE(refuses(lenet + "--logdir /dev/null/log", "cannot make the folder for --logdir"));
  EXPECT_TRUE(refuses(lenet + "--load " + at("t10k-labels-idx1-ubyte"), "not a safetensors file"));
  for (const std::string flag : {"--momentum 1", "--clobber", "--epochs 0", "--seed -1",
                                 "--summary-every 0", "--checkpoint-every 0"}) {
    EXPECT_TRUE(refuses(lenet + flag, flag.substr(0, flag.find(' ')))) << flag;
  }
  EXPECT_TRUE(documents("examples/lenet", "--logdir"));
}

}  // namespace
}  // namespace weft::testing
