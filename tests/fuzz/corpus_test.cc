// Replays the fuzzers' corpus. A file whose name begins with "bad" must be refused, and any other
// read.
#include <filesystem>
#include <string>

#include <gtest/gtest.h>

#include "tests/fuzz/readers.h"
#include "tests/support/files.h"

namespace weft::testing {
namespace {

class Corpus : public ::testing::TestWithParam<std::string> {};

TEST_P(Corpus, EachFileIsReadOrRefusedAndSoIsEachOfItsBeginnings) {
  int files = 0;
  for (const auto& entry : std::filesystem::directory_iterator("tests/fuzz/corpus/" + GetParam())) {
    SCOPED_TRACE(entry.path());
    const std::string bytes = read_file(entry.path());
    EXPECT_NE(reads(GetParam(), bytes), entry.path().filename().string().starts_with("bad"));
    for (std::size_t size = 0; size < bytes.size(); size += 1 + size / 100) {
      EXPECT_NO_THROW(reads(GetParam(), bytes.substr(0, size))) << size << " bytes";
    }
    ++files;
  }
  EXPECT_GT(files, 2);
}

INSTANTIATE_TEST_SUITE_P(Readers, Corpus,
                         ::testing::Values("ir", "npy", "npz", "safetensors", "idx"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace weft::testing
