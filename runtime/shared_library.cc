#include "weft/runtime/shared_library.h"

#include <utility>

#include <dlfcn.h>

#include "weft/ir/fail.h"

namespace weft::runtime {

SharedLibrary::SharedLibrary(std::string what, std::initializer_list<const char*> files)
    : what_(std::move(what)) {
  std::string reasons;
  for (const char* file : files) {
    handle_ = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    reasons += (reasons.empty() ? "" : "; ") + std::string(dlerror());
  }
  detail::fail("cannot load {} ({}). Install it, or add its folder to LD_LIBRARY_PATH", what_,
               reasons);
}

void* SharedLibrary::find(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) detail::fail("{} is too old: it has no {}", what_, symbol);
  return address;
}

bool SharedLibrary::has(const char* symbol) const { return dlsym(handle_, symbol) != nullptr; }

}  // namespace weft::runtime
