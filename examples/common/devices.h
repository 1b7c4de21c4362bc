// Choosing how many devices an example runs on.
#pragma once

#include <string_view>

namespace examples {

/// The value of --devices when it is not given.
inline constexpr int kAnyDeviceCount = 0;

/// Sets the number of CPU devices, which share `total` things that `flag` counts. Throws if
/// `requested` devices cannot share them equally. By default it takes as many as can, up to 8 and
/// up to the number that Weft starts with.
void use_devices(int requested, int total, std::string_view flag);

}  // namespace examples
