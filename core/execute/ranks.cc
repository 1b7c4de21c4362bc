#include "weft/core/execute/ranks.h"

#include <algorithm>
#include <string>

#include <fmt/format.h>

#include "weft/base/fail.h"
#include "weft/runtime/layout.h"
#include "weft/runtime/platform.h"

namespace weft::detail {
namespace {

std::vector<Device> first_rows(int process, std::int64_t rows, std::int64_t ranks_per_row) {
  check_enough_devices(rows, ranks_per_row);
  std::vector<Device> devices;
  devices.reserve(rows);
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto index = static_cast<int>(row * ranks_per_row);
    devices.push_back(runtime::device_at(runtime::default_platform(), process, index));
  }
  return devices;
}

std::vector<Device> listed_rows(const ir::Pmap& pmap) {
  std::vector<Device> devices;
  for (const std::string& name : pmap.devices) {
    devices.push_back(runtime::device_named(name));
    if (runtime::platform_of(devices.back()) != runtime::platform_of(devices.front())) {
      fail("cannot map over {} and {}: the devices must be of one platform", devices.front(),
           devices.back());
    }
  }
  if (const auto own = std::ranges::count_if(devices, runtime::is_local); own != pmap.size) {
    fail("there are {} rows, but {} of the listed devices are in this process", pmap.size, own);
  }
  return devices;
}

}  // namespace

void check_enough_devices(std::int64_t rows, std::int64_t ranks_per_row) {
  const std::int64_t needed = rows * ranks_per_row;
  if (needed <= local_device_count()) return;
  const std::string product =
      ranks_per_row == 1 ? "" : fmt::format("{} x {} = ", rows, ranks_per_row);
  const std::string or_more =
      runtime::default_platform() == Platform::kCpu
          ? fmt::format(", or ask for more devices with set_cpu_device_count({})", needed)
          : ", or run on more CPU devices with WEFT_BACKEND=cpu";
  fail(
      "cannot map {}{} rows over {} devices{}. Use fewer rows (shard() groups them), or use vmap{}",
      product, needed, local_device_count(),
      runtime::current_place().count > 1 ? ", which are those of this process" : "", or_more);
}

std::vector<Device> row_devices_of_all_processes(std::int64_t rows, std::int64_t ranks_per_row) {
  std::vector<Device> devices;
  for (int process = 0; process < process_count(); ++process) {
    for (const Device device : first_rows(process, rows, ranks_per_row)) devices.push_back(device);
  }
  return devices;
}

std::vector<Device> rank_devices(const ir::Pmap& pmap, std::int64_t ranks_per_row) {
  const std::vector<Device> rows =
      pmap.devices.empty() ? first_rows(kThisProcess, pmap.size, ranks_per_row) : listed_rows(pmap);
  std::vector<Device> devices;
  for (const Device row : rows) {
    DeviceAddress address = address_of(row);
    if (address.index + ranks_per_row > runtime::devices_per_process(address.platform)) {
      fail("the row on {} needs {} devices from there on, for its nested pmaps", row,
           ranks_per_row);
    }
    for (int i = 0; i < ranks_per_row; ++i, ++address.index) devices.emplace_back(address);
  }
  runtime::check_distinct(devices);
  return devices;
}

}  // namespace weft::detail
