// What differs between the binary interfaces of MPI: that of Open MPI, that of MPICH and its
// relatives, and the standard one of MPI 5. Weft serves all three, so it includes no mpi.h.
// Internal.
#pragma once

#include <array>
#include <cstdint>

#include "weft/base/shared_library.h"

namespace weft::runtime::mpi {

/// A communicator, group, datatype, operator or request. It is a pointer, or in MPICH an `int`. On
/// x86-64 both travel in one register, and an `int` that is written to a zeroed handle fills its
/// low half. Only arrays of handles would differ, so Weft passes none.
using Handle = std::uintptr_t;

/// Large enough for any `MPI_Status`.
struct alignas(8) Status {
  std::array<int, 8> fields = {};
};

/// The constants, under the names that they have in mpi.h.
struct Abi {
  Handle comm_world, comm_self, comm_null, byte, errors_return;
  std::intptr_t in_place;
  int any_source;
  int thread_serialized, thread_multiple;
  int handle_bytes;
  /// Which of a status's fields is `MPI_SOURCE`.
  int source_field;
};

/// Throws `Error` for a library of another kind.
Abi abi_of(const detail::SharedLibrary& library);

}  // namespace weft::runtime::mpi
