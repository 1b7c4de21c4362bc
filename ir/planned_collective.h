// One entry of `Lowered::collectives()`.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "weft/base/error.h"

namespace weft {

/// A collective that a compiled function makes.
struct PlannedCollective {
  /// Such as "ppermute" or "psum".
  std::string name;
  /// The size of its result on one device.
  std::int64_t bytes;
  /// How often one call makes it. A counted loop counts its trips, and any other loop or branch
  /// one.
  std::int64_t count;
  /// The line that needs it.
  Location location;
  /// The named axes that it spans.
  std::vector<std::string> axes;
  std::string reason;
};

}  // namespace weft
