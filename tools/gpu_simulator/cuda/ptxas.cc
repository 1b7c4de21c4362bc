// Has NVIDIA's assembler judge a module, as the real driver's would.
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/gpu_simulator/cuda/driver.h"

namespace gpu_simulator {
namespace {

struct TemporaryFolder {
  TemporaryFolder() {
    if (mkdtemp(path.data()) == nullptr)
      refuse(CUDA_ERROR_UNKNOWN, "simulator-error", "cannot create {}", path);
  }
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::string path = std::filesystem::temp_directory_path() / "weft-sim-ptxas-XXXXXX";
};

/// Runs a program with its errors going to `log`, and says if it succeeded.
bool run(std::vector<std::string> command, const std::string& log) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    refuse(CUDA_ERROR_UNKNOWN, "bad-setting", "WEFT_SIM_PTXAS: cannot run {}", command[0]);
  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status == 0;
}

}  // namespace

void check_with_ptxas(const std::string& text) {
  // Each GPU loads the same modules.
  static auto& accepted = *new std::set<std::size_t>;
  const std::size_t hash = std::hash<std::string>{}(text);
  if (settings().ptxas.empty() || accepted.contains(hash)) return;

  const TemporaryFolder folder;
  const std::string source = folder.path + "/module.ptx", log = folder.path + "/log";
  std::ofstream(source) << text;
  const std::string chip = fmt::format("-arch=sm_{}", settings().chip);
  if (!run({settings().ptxas, chip, source, "-o", folder.path + "/module.cubin"}, log)) {
    std::ostringstream errors;
    errors << std::ifstream(log).rdbuf();
    refuse(CUDA_ERROR_INVALID_PTX, "ptxas", "{}", errors.str());
  }
  accepted.insert(hash);
}

}  // namespace gpu_simulator
