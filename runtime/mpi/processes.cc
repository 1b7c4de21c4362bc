#include <atomic>
#include <cstdint>
#include <vector>

#include "weft/base/fail.h"
#include "weft/runtime/cpu/launch.h"
#include "weft/runtime/device.h"
#include "weft/runtime/mpi/world.h"
#include "weft/runtime/platform.h"

namespace weft {

using runtime::mpi::Place;
using runtime::mpi::World;

Place runtime::current_place() {
  const World* world = World::find();
  return world != nullptr ? world->place() : mpi::place_in_job();
}

Place runtime::place_for_file_names() {
  return mpi::place_in_job().count > 1 ? mpi::place_in_job() : current_place();
}

bool runtime::is_working_with_other_processes() {
  const World* world = World::find();
  return world != nullptr && world->is_in_launch;
}

namespace {

/// Whether the program has been told the numbers of the processes, which then must not change.
constinit std::atomic<bool> is_numbering_known = false;

/// A program with no MPI of its own is started by mpirun only for Weft's sake. Joining at once lets
/// the others learn of it if this process exits before its first pmap.
bool should_join_early() {
  using namespace runtime::mpi;
  return launcher() != Launcher::kGeneral && place_in_job().count > 1 && !is_mpi_loaded();
}

Place place_for_program() {
  if (!is_numbering_known) {
    if (should_join_early()) World::join();
    is_numbering_known = true;
  }
  return runtime::current_place();
}

}  // namespace

int process_index() { return place_for_program().index; }

int process_count() { return place_for_program().count; }

void detail::use_communicator(std::uintptr_t communicator, std::uintptr_t world,
                              Location location) {
  using namespace runtime::mpi;
  const CallSite site("use_communicator", location);
  if (!is_mpi_loaded() || library().abi.comm_world != world) {
    fail("cannot find the MPI that this was compiled for. Link it as a shared library");
  }
  check_mpi_is_usable();
  if (communicator == library().abi.comm_null) {
    fail("this process is not a member of the communicator: it is MPI_COMM_NULL");
  }
  int is_intercommunicator = 0;
  library().comm_test_inter(communicator, &is_intercommunicator);
  if (is_intercommunicator != 0) fail("an intercommunicator must be merged first");
  if (is_numbering_known && place_in(communicator) != runtime::current_place()) {
    fail(
        "it is too late: the processes are numbered already. Call this before process_index(), "
        "process_count(), devices() and any pmap over them all");
  }
  World::join_on(communicator);
}

/// A launch of nothing, so it is kept in order with the others and has their errors.
void barrier(Location location) {
  const detail::CallSite site("barrier", location);
  if (process_count() == 1) return;
  std::vector<Device> one_of_each;
  one_of_each.reserve(process_count());
  for (int process = 0; process < process_count(); ++process) {
    one_of_each.push_back(runtime::device_at(detail::Platform::kCpu, process, 0));
  }
  runtime::launch(one_of_each, /*program_hash=*/0, [](runtime::Context& /*context*/) {});
}

}  // namespace weft
