// What a launcher such as mpirun or srun tells a process in its environment. Reading it needs no
// MPI. Internal.
#pragma once

#include <cstdint>

namespace weft::runtime::mpi {

/// One process among several.
struct Place {
  int index = 0;
  int count = 1;

  friend bool operator==(Place, Place) = default;
};

enum class Launcher : std::uint8_t {
  /// A batch system such as Slurm, which serves any MPI and also programs without one. Or none.
  kGeneral,
  kOpenMpi,
  kMpich,
};

Launcher launcher();

/// Among all processes that the launcher has started.
Place place_in_job();

/// Among the processes that see the same GPUs, and must divide them.
Place place_among_gpu_users();

}  // namespace weft::runtime::mpi
