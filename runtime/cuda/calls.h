// Chooses and sets up the library for a call on a GPU. Internal.
#pragma once

#include "weft/runtime/calls.h"
#include "weft/runtime/context.h"
#include "weft/runtime/cuda/run.h"

namespace weft::runtime::cuda {

/// Also adds to `needs` what must be ready before the call is queued.
HostFunction prepare_for_gpu(const Call& call, Needs& needs);

}  // namespace weft::runtime::cuda
