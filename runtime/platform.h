// The kinds of device, and how the library finds one. Internal.
#pragma once

#include <string_view>

#include "weft/runtime/device.h"

namespace weft::runtime {

using detail::Platform;

/// The platform of `devices()`.
Platform default_platform();
/// How many devices of a platform each process has. Throws `Error` if the platform cannot work.
int devices_per_process(Platform platform);

/// Undoes `format_as`. Throws `Error` if there is no such device.
Device device_named(std::string_view name);

inline Platform platform_of(Device device) { return address_of(device).platform; }
inline bool is_gpu(Device device) { return platform_of(device) == Platform::kCuda; }
inline bool is_local(Device device) { return device.process_index() == process_index(); }

}  // namespace weft::runtime
