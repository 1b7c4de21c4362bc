// Runs one function for several devices at once, on a thread for each. Internal.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "weft/runtime/context.h"

namespace weft::runtime {

/// Calls `body` for each rank, with the context's `rank` and `communicator` set, and waits for all.
/// The calling thread takes rank 0. Each rank gets an equal share of the cores. If one throws, the
/// others are released from their collectives, and that exception is rethrown here.
void launch(int ranks, const std::function<void(Context&)>& body);

/// Likewise for devices of any processes, which are listed by rank. Each of those processes must
/// call this with the same devices and `program_hash`, and runs its own ranks. If they differ, or
/// if a rank throws, all processes throw.
void launch(std::span<const Device> devices, std::uint64_t program_hash,
            const std::function<void(Context&)>& body);

/// Whether this is one of the threads that `launch` keeps, which never end.
bool is_device_thread();

}  // namespace weft::runtime
