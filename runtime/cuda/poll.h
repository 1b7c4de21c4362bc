// Waiting for something that can only be asked about. Internal.
#pragma once

#include "weft/base/fail.h"
#include "weft/runtime/communicator.h"
#include "weft/runtime/mpi/waiting.h"
#include "weft/runtime/platform.h"

namespace weft::runtime::cuda {

/// `peers`, if given, is the communicator of a launch whose other ranks the condition may need.
/// Throws if one of them fails, or if other processes take too long.
template <class Condition>
void poll_until(Communicator* peers, const Condition& holds) {
  for (const mpi::Patience patience; !holds(); patience.pause()) {
    if (peers == nullptr) continue;
    peers->throw_if_failed();
    if (is_working_with_other_processes() && patience.has_run_out()) {
      detail::fail(
          "the GPU has not finished in {} s, so another process may never have joined a "
          "collective. If the work is just long, raise WEFT_COLLECTIVE_TIMEOUT",
          mpi::timeout().count());
    }
  }
}

}  // namespace weft::runtime::cuda
