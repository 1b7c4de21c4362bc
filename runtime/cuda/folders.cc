#include "weft/runtime/cuda/folders.h"

#include <cstdlib>
#include <filesystem>
#include <sstream>

namespace weft::runtime::cuda {
namespace {

using Path = std::filesystem::path;

/// The folders that a variable lists. Relative ones are left out, so that no code is loaded from
/// wherever the program happens to run.
std::vector<Path> folders_in(const char* variable) {
  const char* setting = secure_getenv(variable);
  std::istringstream list(setting == nullptr ? "" : setting);
  std::vector<Path> folders;
  for (std::string folder; std::getline(list, folder, ':');) {
    if (folder.starts_with('/')) folders.emplace_back(folder);
  }
  return folders;
}

}  // namespace

std::vector<std::string> library_folders() {
  std::vector<std::string> folders;
  const auto add_installed_in = [&](const Path& prefix) {
    folders.push_back(prefix / "lib64");
    folders.push_back(prefix / "lib");
    // Such as site-packages/nvidia/nccl/lib. Debian calls that folder dist-packages.
    folders.push_back(prefix / "lib/python3*/*-packages/nvidia/*/lib");
  };
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"}) {
    for (const Path& prefix : folders_in(variable)) add_installed_in(prefix);
  }
  for (const Path& programs : folders_in("PATH")) add_installed_in(programs / "..");
  for (const Path& home : folders_in("HOME")) add_installed_in(home / ".local");
  if (folders_in("CUDA_HOME").empty()) add_installed_in("/usr/local/cuda");
  return folders;
}

}  // namespace weft::runtime::cuda
