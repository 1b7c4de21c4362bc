// The kinds of device, and how the library finds one. Internal.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weft/runtime/device.h"
#include "weft/runtime/mpi/launcher.h"

namespace weft::runtime {

using detail::Platform;

/// The platform of `devices()`.
Platform default_platform();
/// How many devices of a platform each process has. Throws `Error` if the platform cannot work.
int devices_per_process(Platform platform);

/// `process_index()` and `process_count()` as they stand. Unlike those, this never starts MPI and
/// leaves `use_communicator` free to change them, so work on one process must use this.
mpi::Place current_place();
/// Differs between all processes of a job, even if they use several communicators.
mpi::Place place_for_file_names();
/// Whether a launch that spans several processes is running.
bool is_working_with_other_processes();

/// `process` is a number, which may be this process's, or `detail::kThisProcess`.
Device device_at(Platform platform, int process, int index);

/// What a program's IR calls the devices of a `pmap`.
std::vector<std::string> names_of(std::span<const Device> devices);
/// Undoes `names_of`. Throws `Error` if there is no such device.
Device device_named(std::string_view name);

inline Platform platform_of(Device device) { return address_of(device).platform; }
inline bool is_gpu(Device device) { return platform_of(device) == Platform::kCuda; }
inline bool is_local(Device device) { return address_of(device).process == detail::kThisProcess; }

}  // namespace weft::runtime
