// WEFT_PROFILE and WEFT_DUMP, on a real program.
#include <filesystem>
#include <set>
#include <string>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "tests/examples/process.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;

constexpr char kProgram[] = " WEFT_BACKEND=cpu examples/rule30 --devices 2 --steps 3";

TEST(Profile, HasATrackForEachDeviceAndNamesTheUsersLines) {
  const std::string file = fresh_folder() / "trace.json";
  ASSERT_EQ(run("WEFT_PROFILE=" + file + kProgram).status, 0);
  std::set<std::string> tracks, categories, collectives;
  for (const nlohmann::json& event : nlohmann::json::parse(read_file(file))) {
    if (event["ph"] == "M") {
      tracks.insert(event["args"]["name"]);
      continue;
    }
    categories.insert(event["cat"]);
    EXPECT_GE(event["dur"].get<double>(), 0);
    if (event["cat"] != "collective") continue;
    collectives.insert(event["name"]);
    EXPECT_THAT(event["args"]["line"].get<std::string>(), HasSubstr("rule30.cc:"));
  }
  EXPECT_THAT(collectives, ::testing::Contains(HasSubstr("ppermute")));
  EXPECT_THAT(tracks, ::testing::IsSupersetOf({"cpu:0", "cpu:1"}));
  EXPECT_THAT(categories, ::testing::IsSupersetOf({"compile", "kernel", "collective"}));
}

TEST(Dump, HasEveryStage) {
  const std::filesystem::path folder = fresh_folder() / "new";
  ASSERT_EQ(run("WEFT_DUMP=" + folder.string() + kProgram).status, 0);
  EXPECT_THAT(read_file(folder / "0001.1-traced.ir"), HasSubstr("groups="));
  EXPECT_THAT(read_file(folder / "0001.2-optimised.ir"), HasSubstr("groups="));
  EXPECT_THAT(read_file(folder / "0001.3-schedule.txt"), HasSubstr("planned bytes"));
  EXPECT_THAT(read_file(folder / "0001.4-module.mlir"), HasSubstr("func.func"));
  EXPECT_THAT(read_file(folder / "0001.5-code.s"), HasSubstr("weft_host_call"));
}

TEST(Switches, NameAFileThatCannotBeWritten) {
  for (const std::string name : {"WEFT_PROFILE", "WEFT_DUMP"}) {
    const Process process = run(name + "=/dev/null/out" + kProgram);
    EXPECT_EQ(process.status, 1);
    EXPECT_THAT(process.err, HasSubstr("cannot write " + name));
  }
}

}  // namespace
}  // namespace weft::testing
