#include "weft/base/shared_library.h"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <utility>

#include <dlfcn.h>
#include <glob.h>

#include "weft/base/fail.h"

namespace weft::detail {
namespace {

std::vector<std::string> paths_matching(const std::string& pattern) {
  glob_t found = {};
  glob(pattern.c_str(), 0, nullptr,
       &found);  // NOLINT(concurrency-mt-unsafe): no tilde is expanded.
  const std::unique_ptr<glob_t, decltype(&globfree)> owner(&found, globfree);
  return {found.gl_pathv, found.gl_pathv + found.gl_pathc};
}

}  // namespace

SharedLibrary::SharedLibrary(std::string what, const std::vector<std::string>& files,
                             const std::vector<std::string>& folders)
    : what_(std::move(what)) {
  std::string reasons;
  const auto opens = [&](const std::string& file) {
    handle_ = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ == nullptr) reasons += (reasons.empty() ? "" : "; ") + std::string(dlerror());
    return handle_ != nullptr;
  };
  if (std::ranges::any_of(files, opens)) return;
  for (const std::filesystem::path folder : folders) {
    for (const std::string& file : files) {
      if (std::ranges::any_of(paths_matching(folder / file), opens)) return;
    }
  }
  fail("cannot load {} ({}). Install it, or add its folder to LD_LIBRARY_PATH", what_, reasons);
}

void* SharedLibrary::find(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) fail("{} is too old: it has no {}", what_, symbol);
  return address;
}

bool SharedLibrary::has(const char* symbol) const { return dlsym(handle_, symbol) != nullptr; }

}  // namespace weft::detail
