#include "weft/lowering/dump.h"

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <system_error>

#include <fmt/format.h>

#include "weft/base/fail.h"
#include "weft/lowering/pipeline.h"
#include "weft/runtime/platform.h"

namespace weft::lowering {
namespace {

void write_file(const std::filesystem::path& path, const std::string& text) {
  std::error_code ignored;  // Opening the file reports it.
  std::filesystem::create_directories(path.parent_path(), ignored);
  std::ofstream file(path);
  if (!(file << text << std::flush)) {
    detail::fail("cannot write WEFT_DUMP's file {}: {}", path.string(),
                 std::generic_category().message(errno));
  }
}

}  // namespace

// The texts are made once more for this, so that an ordinary compile need not keep them. Each is
// written as soon as it exists, in case the next one crashes.
void dump_compilation(const ir::Program& program, const Target& target) {
  const char* folder = std::getenv("WEFT_DUMP");
  if (folder == nullptr || *folder == '\0') return;
  static std::atomic<int> count = 0;
  const auto [process, processes] = runtime::place_for_file_names();
  const std::string stem =
      (processes == 1 ? "" : fmt::format("process{}.", process)) + fmt::format("{:04}.", ++count);
  const auto write = [&](const char* name, const std::string& content) {
    write_file(std::filesystem::path(folder) / (stem + name), content);
  };
  write("1-traced.ir", format_as(program) + '\n');
  write("2-optimised.ir", format_as(optimise(program, target)) + '\n');
  const CompiledText text = compile_to_text(program, target);
  write("3-schedule.txt", text.loops);
  write("4-module.mlir", text.mlir);
  write(target.is_gpu() ? "5-code.ptx" : "5-code.s", text.assembly);
}

}  // namespace weft::lowering
