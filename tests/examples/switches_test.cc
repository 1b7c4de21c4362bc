// The debugging switches as environment variables, on a real program.
#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "tests/examples/process.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;

constexpr char kProgram[] = " WEFT_BACKEND=cpu examples/rule30 --devices 2 --steps 3";

struct Backend {
  std::string name, program, code_file, code_text;
};

class OnEachBackend : public ::testing::TestWithParam<Backend> {};

INSTANTIATE_TEST_SUITE_P(
    Switches, OnEachBackend,
    ::testing::Values(Backend{"cpu", kProgram, "5-code.s", "weft_host_call"},
                      Backend{
                          "cuda",
                          " LD_LIBRARY_PATH=tools/gpu_simulator WEFT_BACKEND=cuda WEFT_SIM_GPUS=2"
                          " examples/rule30 --devices 2 --steps 3",
                          "5-code.ptx", ".entry"}),
    [](const auto& test) { return test.param.name; });

TEST_P(OnEachBackend, ProfileHasATrackForEachDeviceAndNamesTheUsersLines) {
  const std::string file = fresh_folder() / "trace.json";
  ASSERT_EQ(run("WEFT_PROFILE=" + file + GetParam().program).status, 0);
  std::set<std::string> tracks, categories, collectives;
  for (const nlohmann::json& event : nlohmann::json::parse(read_file(file))) {
    if (event["ph"] == "M") {
      tracks.insert(event["args"]["name"]);
      continue;
    }
    categories.insert(event["cat"]);
    EXPECT_GE(event["dur"].get<double>(), 0);
    EXPECT_THAT(event["args"]["line"].get<std::string>(), HasSubstr("rule30.cc:")) << event;
    if (event["cat"] == "collective") collectives.insert(event["name"]);
  }
  EXPECT_THAT(collectives, ::testing::Contains(HasSubstr("ppermute")));
  EXPECT_THAT(tracks, ::testing::IsSupersetOf({GetParam().name + ":0", GetParam().name + ":1"}));
  EXPECT_THAT(categories, ::testing::IsSupersetOf({"compile", "kernel", "collective"}));
}

TEST_P(OnEachBackend, ProfileHasAnArrowForEachMessage) {
  const std::string file = fresh_folder() / "trace.json";
  ASSERT_EQ(run("WEFT_PROFILE=" + file + GetParam().program).status, 0);
  std::map<int, std::string> tracks;
  std::map<std::int64_t, std::map<std::string, nlohmann::json>> arrows;
  for (const nlohmann::json& event : nlohmann::json::parse(read_file(file))) {
    if (event["ph"] == "M") tracks[event["tid"]] = event["args"]["name"];
    if (!event.contains("id")) continue;
    EXPECT_TRUE(arrows[event["id"]].emplace(event["ph"], event).second) << event;
  }
  int halos = 0;
  for (const auto& [id, ends] : arrows) {
    const nlohmann::json &start = ends.at("s"), &finish = ends.at("f");
    EXPECT_EQ(start["args"], finish["args"]);
    EXPECT_EQ(start["args"]["source"], tracks[start["tid"]]);
    EXPECT_EQ(start["args"]["destination"], tracks[finish["tid"]]);
    EXPECT_LE(start["ts"].get<double>(), finish["ts"].get<double>());
    halos += start["name"] == "ppermute" && start["args"]["bytes"] == 1;
  }
  EXPECT_EQ(halos, 2 * 2 * 3);
}

TEST_P(OnEachBackend, DumpHasEveryStageAndReadsBack) {
  const std::filesystem::path folder = fresh_folder() / "new";
  ASSERT_EQ(run("WEFT_DUMP=" + folder.string() + GetParam().program).status, 0);
  for (const char* name : {"0001.1-traced.ir", "0001.2-optimised.ir"}) {
    EXPECT_THAT(read_file(folder / name), HasSubstr("groups="));
    EXPECT_EQ(run("tools/weft_opt/weft-opt " + (folder / name).string()).out,
              read_file(folder / name));
  }
  EXPECT_THAT(read_file(folder / "0001.3-schedule.txt"), HasSubstr("planned bytes"));
  // The first program only exchanges halos, so on a GPU it has no kernel.
  std::string modules, code;
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(folder)) {
    if (file.string().ends_with("4-module.mlir")) modules += read_file(file);
    if (file.string().ends_with(GetParam().code_file)) code += read_file(file);
  }
  EXPECT_THAT(modules, HasSubstr(".func"));
  EXPECT_THAT(code, HasSubstr(GetParam().code_text));
}

TEST(Switches, LeaveTheResultsAlone) {
  const Process plain = run(kProgram);
  EXPECT_EQ(run(std::string("WEFT_DEBUG_NANS=1") + kProgram).out, plain.out);
  // Nothing here is large enough for an operation to be compiled on its own.
  const std::filesystem::path folder = fresh_folder();
  EXPECT_EQ(run("WEFT_DISABLE_JIT=true WEFT_DUMP=" + folder.string() + kProgram).out, plain.out);
  EXPECT_TRUE(std::filesystem::is_empty(folder));
}

TEST(Switches, RefuseAValueThatIsNeitherOnNorOff) {
  for (const std::string name : {"WEFT_DISABLE_JIT", "WEFT_DEBUG_NANS", "WEFT_WARN_RETRACES"}) {
    const Process process = run(name + "=maybe" + kProgram);
    EXPECT_EQ(process.status, 1);
    EXPECT_THAT(process.err, HasSubstr(name + " is \"maybe\", but must be 1 or 0"));
  }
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
