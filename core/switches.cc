#include "weft/core/switches.h"

#include "weft/base/switch.h"
#include "weft/core/execute/message_recorder.h"
#include "weft/core/trace/trace.h"

namespace weft::detail {

Switches& switches() {
  static Switches values{.disable_jit = read_switch("WEFT_DISABLE_JIT", false),
                         .debug_nans = read_switch("WEFT_DEBUG_NANS", false),
                         .warn_retraces = read_switch("WEFT_WARN_RETRACES", true)};
  return values;
}

bool should_skip_tracing() {
  return switches().disable_jit && !is_tracing() && !MessageRecorder::current();
}

}  // namespace weft::detail
