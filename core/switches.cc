#include "weft/core/switches.h"

#include <cstdlib>

#include <strings.h>

#include "weft/core/trace.h"
#include "weft/ir/fail.h"

namespace weft::detail {
namespace {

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

}  // namespace

Switches& switches() {
  static Switches values{.disable_jit = read_switch("WEFT_DISABLE_JIT", false),
                         .debug_nans = read_switch("WEFT_DEBUG_NANS", false),
                         .warn_retraces = read_switch("WEFT_WARN_RETRACES", true)};
  return values;
}

bool should_skip_tracing() { return switches().disable_jit && !is_tracing(); }

}  // namespace weft::detail
