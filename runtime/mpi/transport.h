// The transport between devices of several processes. Internal.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "weft/runtime/communicator.h"
#include "weft/runtime/device.h"
#include "weft/runtime/mpi/meeting.h"

namespace weft::runtime::mpi {

/// Which process runs each rank of a launch.
struct Roster {
  explicit Roster(std::span<const Device> devices);

  struct Seat {
    /// The position in `processes`.
    int process;
    /// The position among that process's ranks.
    int local_rank;
  };

  /// Ascending.
  std::vector<int> processes;
  /// By rank.
  std::vector<Seat> seats;
  /// The ranks that this process runs.
  std::vector<int> own_ranks;
};

/// The communicator of one rank. `local` connects it to the other ranks of its process, by their
/// local ranks. All arguments must outlive it.
std::unique_ptr<Communicator> connect_across_processes(Meeting& meeting, const Roster& roster,
                                                       int rank, Communicator& local);

}  // namespace weft::runtime::mpi
