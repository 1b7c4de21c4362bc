// Collectives between CPU devices, through shared memory. Internal.
#pragma once

#include "weft/runtime/calls.h"
#include "weft/runtime/context.h"

namespace weft::runtime {

/// Gives the communicator the collectives one after the other. Reductions give every participant
/// the same bits. For `psum`, `pmax` and `pmin` the result may be the operand's own buffer.
HostFunction prepare_collectives(const Communication& call);

}  // namespace weft::runtime
