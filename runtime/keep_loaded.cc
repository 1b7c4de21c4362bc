#include "weft/runtime/keep_loaded.h"

#include <dlfcn.h>
#include <link.h>

namespace weft::detail {

bool keep_loaded(const void* address) noexcept {
  Dl_info info;
  void* found = nullptr;
  if (dladdr1(address, &info, &found, RTLD_DL_LINKMAP) == 0) return true;
  // The program itself has no name here.
  const char* name = static_cast<const link_map*>(found)->l_name;
  if (*name != '\0') dlopen(name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  return true;
}

}  // namespace weft::detail
