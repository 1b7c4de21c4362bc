#include "weft/runtime/cpu/launch.h"
#include "weft/runtime/device.h"
#include "weft/runtime/mpi/world.h"

namespace weft {

using runtime::mpi::World;

int process_index() { return World::get() != nullptr ? World::get()->index() : 0; }

int process_count() { return World::get() != nullptr ? World::get()->count() : 1; }

/// A launch of nothing, so it is kept in order with the others and has their errors.
void barrier(Location location) {
  const detail::CallSite site("barrier", location);
  if (process_count() == 1) return;
  std::vector<Device> one_of_each;
  one_of_each.reserve(process_count());
  for (int process = 0; process < process_count(); ++process) {
    one_of_each.emplace_back(detail::DeviceAddress{detail::Platform::kCpu, process, 0});
  }
  runtime::launch(one_of_each, /*program_hash=*/0, [](runtime::Context& /*context*/) {});
}

}  // namespace weft
