// The timeline that `WEFT_PROFILE=FILE` asks for, in Chrome's trace format. Internal.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "weft/base/error.h"
#include "weft/runtime/device.h"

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
};

/// Spans nest on each thread. One without a device lies on the track of the thread that compiles.
void begin_span();
void end_span(const Activity& activity, std::optional<Device> device);

/// Does the work inside a span, which also ends if that throws.
void in_span(const Activity& activity, std::optional<Device> device,
             const std::function<void()>& work);

}  // namespace weft::runtime
