// Keeps the calls of Weft's threads within what MPI's thread level allows. Internal.
#pragma once

#include <functional>

namespace weft::runtime::mpi {

/// Runs a call of MPI while no other thread of Weft makes one, and passes on its exception.
void call_mpi(const std::function<void()>& call);

/// For an MPI that only its main thread may call, which must be this one. `work` runs on another
/// thread, and meanwhile this one carries out every `call_mpi`.
void funnel_calls_during(const std::function<void()>& work);

}  // namespace weft::runtime::mpi
