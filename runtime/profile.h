// The timeline that `WEFT_PROFILE=FILE` asks for, in Chrome's trace format. Internal.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "weft/base/error.h"
#include "weft/ir/message.h"
#include "weft/runtime/context.h"

namespace weft::runtime {

/// Throws `Error` if the file cannot be written. Code that is compiled while this is false has no
/// trace of the profiler in it.
bool is_profiling();

/// What a span of the timeline shows.
struct Activity {
  /// "compile", "kernel", "collective", "call" or "control".
  const char* category;
  std::string name;
  Location location;
  /// Those of all ranks. Each is an arrow from its source's span to its destination's.
  std::vector<ir::Message> messages = {};
};

/// Spans nest on each thread. One without a context lies on the track of the thread that compiles.
void begin_span();
void end_span(const Activity& activity, const Context* context);

/// Does the work inside a span, which also ends if that throws.
void in_span(const Activity& activity, const Context* context, const std::function<void()>& work);

/// The two ends of an arrow find each other by counting messages. A launch that fails leaves the
/// counts unequal, so this begins them anew.
void restart_arrows();

}  // namespace weft::runtime
