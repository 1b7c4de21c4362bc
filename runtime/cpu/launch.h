// Runs one function on several CPU devices at once. Internal.
#pragma once

#include <functional>

#include "weft/runtime/abi.h"

namespace weft::runtime {

/// Calls `body` for each rank, with the context's `rank` and `communicator` set, and waits for all.
/// The calling thread takes rank 0. Each rank gets an equal share of the cores. If one throws, the
/// others are released from their collectives, and that exception is rethrown here.
void launch(int ranks, const std::function<void(Context&)>& body);

}  // namespace weft::runtime
