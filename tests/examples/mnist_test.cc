#include <cstdio>
#include <filesystem>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <zlib.h>

#include "tests/examples/training.h"

namespace weft::testing {
namespace {

namespace fs = std::filesystem;

std::string mnist(const std::string& flags) {
  return "'" + fs::absolute("examples/mnist").string() + "' " + flags;
}

/// The test accuracy after each epoch.
std::vector<double> accuracies(const std::string& command) {
  const Process process = run(command);
  EXPECT_THAT(process.err, ::testing::AnyOf("", "one device, so training locally\n"));
  std::vector<double> scores;
  for (const Epoch& epoch : epochs_of(process)) scores.push_back(epoch.test_accuracy);
  return scores;
}

class MnistSample : public ::testing::TestWithParam<int> {};

// The accuracies are those of bench/jax_mnist.py with --train 5120 --test 1024.
TEST_P(MnistSample, ReachesTheAccuraciesOfJax) {
  const auto scores = accuracies("cd / && " + mnist("--devices " + std::to_string(GetParam())));
  ASSERT_EQ(scores.size(), 10);
  EXPECT_NEAR(scores.front(), 0.8291, 0.005);
  EXPECT_NEAR(scores.back(), 0.8984, 0.005);
}
INSTANTIATE_TEST_SUITE_P(Devices, MnistSample, ::testing::Values(1, 2, 4),
                         ::testing::PrintToStringParamName());

TEST(Mnist, AutomaticShardingReachesThemTooOnDevicesThatDoNotDivideTheBatch) {
  const auto scores = accuracies(mnist("--automatic --devices 3"));
  ASSERT_EQ(scores.size(), 10);
  EXPECT_NEAR(scores.front(), 0.8291, 0.005);
  EXPECT_NEAR(scores.back(), 0.8984, 0.005);
  EXPECT_THAT(accuracies(in_processes(2) + mnist("--automatic --devices 1 --epochs 1")),
              ::testing::ElementsAre(::testing::DoubleNear(0.8291, 0.005)));
}

TEST(Mnist, MixedPrecisionReachesTheAccuracyOfF32) {
  const auto scores = accuracies("examples/mixed_precision --devices 2");
  ASSERT_EQ(scores.size(), 10);
  EXPECT_NEAR(scores.back(), 0.8984, 0.005);
}

TEST(Mnist, TwoProcessesReachTheAccuraciesOfOne) {
  const auto scores = accuracies(in_processes(2) + mnist("--devices 1 --epochs 2"));
  ASSERT_EQ(scores.size(), 2);
  EXPECT_NEAR(scores.front(), 0.8291, 0.005);
  EXPECT_THAT(scores, ::testing::Pointwise(::testing::DoubleNear(0.001),
                                           accuracies(mnist("--devices 2 --epochs 2"))));
}

/// An IDX file of bytes that are all `fill`.
std::string idx(const std::vector<int>& shape, char fill = 0) {
  std::string file = {0, 0, 8, static_cast<char>(shape.size())};
  std::size_t size = 1;
  for (const int extent : shape) {
    file += {0, 0, 0, static_cast<char>(extent)};
    size *= extent;
  }
  return file.append(size, fill);
}

/// A folder with nine training and three test images, all blank zeros.
class MnistFolder : public ::testing::Test {
 protected:
  MnistFolder() {
    write_file(folder / "train-images-idx3-ubyte", idx({9, 28, 28}));
    write_file(folder / "train-labels-idx1-ubyte", idx({9}));
    write_file(folder / "t10k-images-idx3-ubyte", idx({3, 28, 28}));
    write_file(folder / "t10k-labels-idx1-ubyte", idx({3}));
  }

  const fs::path folder = fresh_folder();
  const std::string command = mnist("--batch 4 --epochs 1 --data '" + folder.string() + "' ");
};

TEST_F(MnistFolder, ReadsBothSpellingsGzippedOrNot) {
  const fs::path sample = "examples/data/mnist";
  const auto unpack = [&](const char* from, const char* to) {
    std::string content(8 << 20, '\0');
    gzFile file = gzopen((sample / from).c_str(), "rb");
    content.resize(gzread(file, content.data(), content.size()));
    gzclose(file);
    write_file(folder / to, content);
  };
  fresh_folder();
  unpack("train-images-idx3-ubyte.gz", "train-images.idx3-ubyte");
  fs::create_directory(folder / "train-images-idx3-ubyte");
  unpack("train-labels-idx1-ubyte.gz", "train-labels-idx1-ubyte");
  fs::copy_file(sample / "t10k-images-idx3-ubyte.gz", folder / "t10k-images.idx3-ubyte.gz");
  // Some browsers unpack a download and keep its name.
  unpack("t10k-labels-idx1-ubyte.gz", "t10k-labels-idx1-ubyte.gz");
  const auto scores = accuracies(command + "--batch 128");
  ASSERT_EQ(scores.size(), 1);
  EXPECT_NEAR(scores[0], 0.8291, 0.005);
}

TEST_F(MnistFolder, LearnsAtTheRateGivenOnDevicesThatDivideTheBatch) {
  EXPECT_EQ(accuracies("WEFT_CPU_DEVICES=3 " + command), std::vector{1.0});
  EXPECT_EQ(accuracies(command + "--lr 0"), std::vector{0.0});
}

TEST_F(MnistFolder, ShowsAProgressBarOnATerminal) {
  EXPECT_ON_TERMINAL(command, R"(epoch 1  \[#{20}\.{20}\]  50%)");
}

TEST_F(MnistFolder, NamesAMissingFile) {
  fs::remove(folder / "t10k-labels-idx1-ubyte");
  EXPECT_TRUE(refuses(command, "t10k-labels-idx1-ubyte: no such file"));
  EXPECT_TRUE(refuses(mnist("--data nowhere"), "nowhere: no such folder"));
}

TEST_F(MnistFolder, NamesATruncatedFile) {
  fs::resize_file(folder / "train-images-idx3-ubyte", 1000);
  EXPECT_TRUE(refuses(command, "train-images-idx3-ubyte: the file is truncated"));
  fs::remove(folder / "train-images-idx3-ubyte");
  write_file(folder / "train-images-idx3-ubyte.gz",
             read_file("examples/data/mnist/train-images-idx3-ubyte.gz").substr(0, 5000));
  EXPECT_TRUE(refuses(command, "train-images-idx3-ubyte.gz: the file is truncated"));
}

TEST_F(MnistFolder, NamesAMismatchedFile) {
  const auto refuses_file = [&](const std::string& name, const std::string& content,
                                const std::string& cause) {
    const std::string good = read_file(folder / name);
    write_file(folder / name, content);
    EXPECT_TRUE(refuses(command, name + ": " + cause));
    write_file(folder / name, good);
  };
  refuses_file("train-labels-idx1-ubyte", idx({8}), "holds 8 labels, but train-images");
  refuses_file("train-labels-idx1-ubyte", idx({9}, 10), "holds the label 10");
  refuses_file("train-labels-idx1-ubyte", idx({9, 28, 28}), "holds u8[9,28,28]");
  refuses_file("t10k-images-idx3-ubyte", idx({3}), "holds u8[3]");
  refuses_file("t10k-images-idx3-ubyte", idx({3, 32, 32}), "holds u8[3,32,32]");
  refuses_file("t10k-images-idx3-ubyte", idx({0, 28, 28}), "holds no images");
  refuses_file("t10k-images-idx3-ubyte", "<html>", "this is not an IDX file");
}

TEST_F(MnistFolder, RefusesBadFlags) {
  EXPECT_TRUE(refuses(command + "--devices 3", "--batch 4 does not divide among 3 devices"));
  EXPECT_TRUE(refuses(command + "--batch 10", "--batch 10 is more than the 9 training images"));
  for (const std::string flag : {"--lr nan", "--lr -1", "--lr 0,05", "--epochs 0", "--batch 0",
                                 "--devices two", "--data ''", "--rate"}) {
    EXPECT_TRUE(refuses(mnist(flag), flag.substr(0, flag.find(' ')))) << flag;
  }
}

TEST(Mnist, HasHelp) {
  for (const char* flag : {"--data", "--devices", "--epochs", "--lr", "--batch"}) {
    EXPECT_TRUE(documents(mnist(""), flag)) << flag;
  }
}

}  // namespace
}  // namespace weft::testing
