// For a program that uses MPI itself. See docs/processes.md.
#pragma once

#include <cstdint>
#include <cstring>

#include <mpi.h>

#include "weft/weft.h"

namespace weft {
namespace detail {

/// A communicator is a pointer in some MPIs, and an `int` in others.
inline std::uintptr_t bits_of_communicator(MPI_Comm communicator) {
  std::uintptr_t bits = 0;
  std::memcpy(&bits, static_cast<const void*>(&communicator), sizeof(MPI_Comm));
  return bits;
}

}  // namespace detail

/// Makes the processes of `communicator` all that Weft knows, numbered by their ranks in it. Each
/// of them must call this once, before its first use of several processes. Weft works on a copy, so
/// the program may go on using the communicator, or free it.
inline void use_communicator(MPI_Comm communicator, Location location = Location::current()) {
  detail::use_communicator(detail::bits_of_communicator(communicator),
                           detail::bits_of_communicator(MPI_COMM_WORLD), location);
}

}  // namespace weft
