// Giving back the memory that Weft keeps for reuse.
#pragma once

#include "weft/base/error.h"

namespace weft {

/// Gives the memory of arrays that are gone back to the system, on the host and on each GPU. It
/// waits for the GPUs. Arrays and compiled functions that are alive stay as they are.
void release_memory(Location location = Location::current());

}  // namespace weft
