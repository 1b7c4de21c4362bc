// The transport between CPU devices, which read and write each other's buffers. Internal.
#pragma once

#include <memory>

#include "weft/runtime/communicator.h"
#include "weft/runtime/cpu/exchange.h"

namespace weft::runtime {

/// The communicator of one rank. The exchange must outlive it.
std::unique_ptr<Communicator> connect_through_memory(Exchange& exchange, int rank);

}  // namespace weft::runtime
