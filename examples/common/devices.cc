#include "examples/common/devices.h"

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <utility>

#include <fmt/format.h>

#include "weft/core/ops/index.h"
#include "weft/transforms/collectives.h"
#include "weft/transforms/pmap.h"

namespace examples {

/// More would have little work each. Fewer devices than cores still use every core.
constexpr int kMostByDefault = 8;

std::vector<weft::Device> use_devices(int requested, int total, std::string_view flag) {
  const int processes = weft::process_count();
  int count = requested;
  if (requested == kAnyDeviceCount) {
    count = std::min(weft::local_device_count(), kMostByDefault);
    while (count > 1 && total % (count * processes) != 0) --count;
  }
  check_divides(total, flag, count);
  return use_devices_or(count, count);
}

std::vector<weft::Device> use_any_devices(int requested) {
  return use_devices_or(requested, std::min(weft::local_device_count(), kMostByDefault));
}

std::vector<weft::Device> use_devices_or(int requested, int usual, std::string_view flag) {
  const int count = requested == kAnyDeviceCount ? usual : requested;
  weft::set_cpu_device_count(count);
  std::vector<weft::Device> devices = weft::local_devices();
  if (requested > std::ssize(devices)) {
    throw std::invalid_argument(
        fmt::format("{} {} is more than the {} GPUs here; WEFT_BACKEND=cpu runs on the CPU", flag,
                    count, devices.size()));
  }
  if (count < std::ssize(devices)) devices.resize(count);
  return devices;
}

std::vector<weft::Device> in_all_processes(const std::vector<weft::Device>& own) {
  std::vector<weft::Device> all = weft::devices();
  std::erase_if(all, [&](weft::Device device) {
    return device.id() % weft::local_device_count() >= std::ssize(own);
  });
  return all;
}

weft::Mesh line_of(const std::vector<weft::Device>& own, std::string axis_name) {
  const std::vector<weft::Device> all = in_all_processes(own);
  return {all, {{std::move(axis_name), std::ssize(all)}}};
}

void check_divides(int total, std::string_view flag, std::int64_t own_devices) {
  const int processes = weft::process_count();
  if (total % (own_devices * processes) == 0) return;
  throw std::invalid_argument(fmt::format(
      "{0} {1} does not divide among {2} devices; make {0} a multiple of --devices{3}", flag, total,
      own_devices * processes, processes > 1 ? " times the processes" : ""));
}

weft::Array own_rows(const weft::Array& all) {
  const std::int64_t share = all.shape(0) / weft::process_count();
  const std::int64_t first = share * weft::process_index();
  return all[weft::slice(first, first + share)];
}

weft::Array all_rows(const weft::Array& own) {
  if (weft::process_count() == 1) return own;
  const auto gather = [](weft::Array rows) {
    return weft::all_gather(rows, "process", {.tiled = true});
  };
  return weft::pmap(gather, {.axis_name = "process", .out_axes = weft::none})(own[weft::newaxis]);
}

}  // namespace examples
