#include "weft/base/switch.h"

#include <cstdlib>

#include <strings.h>

#include "weft/base/fail.h"

namespace weft::detail {

bool read_switch(const char* name, bool by_default) {
  const char* setting = std::getenv(name);
  if (setting == nullptr || *setting == '\0') return by_default;
  for (const char* on : {"1", "true", "on", "yes"}) {
    if (strcasecmp(setting, on) == 0) return true;
  }
  for (const char* off : {"0", "false", "off", "no"}) {
    if (strcasecmp(setting, off) == 0) return false;
  }
  fail("{} is \"{}\", but must be 1 or 0", name, setting);
}

}  // namespace weft::detail
