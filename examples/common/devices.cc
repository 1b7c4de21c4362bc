#include "examples/common/devices.h"

#include <algorithm>
#include <stdexcept>

#include <fmt/format.h>

#include "weft/runtime/device.h"

namespace examples {

void use_devices(int requested, int total, std::string_view flag) {
  // More would have little work each. Fewer devices than cores still use every core.
  constexpr int kMostByDefault = 8;
  int count = requested;
  if (requested == kAnyDeviceCount) {
    count = std::min(weft::local_device_count(), kMostByDefault);
    while (total % count != 0) --count;
  } else if (total % requested != 0) {
    throw std::invalid_argument(
        fmt::format("{0} {1} does not divide among {2} devices; make {0} a multiple of --devices",
                    flag, total, requested));
  }
  weft::set_cpu_device_count(count);
}

}  // namespace examples
