// Running `mnist` and `lenet` on a few digits, and reading what they print.
#pragma once

#include <filesystem>
#include <sstream>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "tests/examples/process.h"

namespace weft::testing {

struct Epoch {
  double test_accuracy, train_accuracy, train_loss;
  friend bool operator==(const Epoch&, const Epoch&) = default;
};

/// The lines of a run that has succeeded, which begin with epoch `first`.
inline std::vector<Epoch> epochs_of(const Process& process, int first = 1) {
  EXPECT_EQ(process.status, 0) << process.err;
  std::vector<Epoch> epochs;
  std::istringstream lines(process.out);
  for (std::string line; std::getline(lines, line);) {
    EXPECT_THAT(line, ::testing::MatchesRegex("epoch " + std::to_string(first + epochs.size()) +
                                              R"(  test accuracy [01]\.[0-9]{4})"
                                              R"(  train accuracy [01]\.[0-9]{4})"
                                              R"(  train loss [0-9]+\.[0-9]{4}  [0-9]+\.[0-9] s)"));
    epochs.push_back({number_after("test accuracy", line), number_after("train accuracy", line),
                      number_after("train loss", line)});
  }
  return epochs;
}

/// Writes the first images of the sample into `folder`, and gives the flag that names it.
inline std::string few_digits(const std::filesystem::path& folder, int train, int test) {
  const auto cut = [&](const std::string& name, int count, int header, int item_size) {
    std::string file = run("gzip -dc examples/data/mnist/" + name + ".gz").out;
    file.resize(header + count * item_size);
    file[6] = static_cast<char>(count >> 8);
    file[7] = static_cast<char>(count);
    write_file(folder / name, file);
  };
  cut("train-images-idx3-ubyte", train, 16, 784);
  cut("train-labels-idx1-ubyte", train, 8, 1);
  cut("t10k-images-idx3-ubyte", test, 16, 784);
  cut("t10k-labels-idx1-ubyte", test, 8, 1);
  return " --data " + folder.string() + " ";
}

}  // namespace weft::testing
