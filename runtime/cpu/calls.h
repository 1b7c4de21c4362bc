// Chooses and sets up the library for a call on the CPU. Internal.
#pragma once

#include "weft/runtime/calls.h"
#include "weft/runtime/context.h"

namespace weft::runtime {

HostFunction prepare_for_cpu(const Call& call);

}  // namespace weft::runtime
