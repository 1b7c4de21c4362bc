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

TEST(Bench, RefusesAnUnknownNameBeforeItRunsAny) {
  EXPECT_TRUE(refuses("bench/bench jit_call sofmax", "sofmax"));
}

}  // namespace
}  // namespace weft::testing
