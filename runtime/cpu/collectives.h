// Collectives between CPU devices, through shared memory. Internal.
#pragma once

#include "weft/ir/op.h"
#include "weft/runtime/calls.h"
#include "weft/runtime/context.h"

namespace weft::runtime {

/// Prepares a collective whose `groups` list ranks of the launch, and whose `axes` are spent.
/// Reductions give every participant the same bits. For `psum`, `pmax` and `pmin` the result may be
/// the operand's own buffer.
HostFunction prepare_collective(const ir::Op& op, const ir::Type& operand);

/// Gives the communicator the collectives one after the other.
HostFunction prepare_collectives(const Communication& call);

}  // namespace weft::runtime
