#include "examples/common/devices.h"

#include <algorithm>
#include <cstdint>
#include <stdexcept>

#include <fmt/format.h>

#include "weft/core/ops/index.h"

namespace examples {

std::vector<weft::Device> use_devices(int requested, int total, std::string_view flag) {
  // More would have little work each. Fewer devices than cores still use every core.
  constexpr int kMostByDefault = 8;
  const int processes = weft::process_count();
  int count = requested;
  if (requested == kAnyDeviceCount) {
    count = std::min(weft::local_device_count(), kMostByDefault);
    while (count > 1 && total % (count * processes) != 0) --count;
  }
  if (const std::int64_t all = std::int64_t{count} * processes; total % all != 0) {
    throw std::invalid_argument(fmt::format(
        "{0} {1} does not divide among {2} devices; make {0} a multiple of --devices{3}", flag,
        total, all, processes > 1 ? " times the processes" : ""));
  }
  weft::set_cpu_device_count(count);
  std::vector<weft::Device> devices = weft::local_devices();
  if (count > std::ssize(devices)) {
    throw std::invalid_argument(
        fmt::format("--devices {} is more than the {} GPUs here; WEFT_BACKEND=cpu runs on the CPU",
                    count, devices.size()));
  }
  devices.resize(count);
  return devices;
}

weft::Array own_rows(const weft::Array& all) {
  const std::int64_t share = all.shape(0) / weft::process_count();
  const std::int64_t first = share * weft::process_index();
  return all[weft::slice(first, first + share)];
}

}  // namespace examples
