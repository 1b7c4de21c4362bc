#include "weft/runtime/device.h"

#include <atomic>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <ostream>

#include "weft/ir/fail.h"
#include "weft/runtime/cpu/threads.h"

namespace weft {
namespace {

/// Each device is a thread, with a channel to every other one.
constexpr int kMaxCpuDevices = 1024;

/// Zero until it is set or first needed.
constinit std::atomic<int> cpu_device_count = 0;

int default_cpu_device_count() {
  const char* setting = std::getenv("WEFT_CPU_DEVICES");
  if (setting == nullptr || *setting == '\0') return runtime::core_count();
  const std::string_view text = setting;
  int count = 0;
  const char* end = std::from_chars(text.begin(), text.end(), count).ptr;
  if (end != text.end() || count < 1 || count > kMaxCpuDevices) {
    detail::fail("WEFT_CPU_DEVICES is \"{}\", but must be a number from 1 to {}", text,
                 kMaxCpuDevices);
  }
  return count;
}

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "x86-64";
}

}  // namespace

Device detail::device_with_id(int id) {
  Device device;
  device.id_ = id;
  return device;
}

std::string Device::platform() const { return "cpu"; }
std::string Device::kind() const { return processor_name(); }

std::string format_as(Device device) {
  return device.platform() + ':' + std::to_string(device.id());
}

std::ostream& operator<<(std::ostream& out, Device device) { return out << format_as(device); }

std::vector<Device> devices() {
  std::vector<Device> all(device_count());
  for (int id = 0; id < std::ssize(all); ++id) all[id] = detail::device_with_id(id);
  return all;
}

std::vector<Device> devices(std::string_view platform, Location location) {
  const detail::CallSite site("devices", location);
  if (platform != "cpu") {
    detail::fail("there are no devices of the platform \"{}\"; the only one is \"cpu\"", platform);
  }
  return devices();
}

std::vector<Device> local_devices() { return devices(); }

int device_count() {
  if (int unset = 0; cpu_device_count == unset) {
    cpu_device_count.compare_exchange_strong(unset, default_cpu_device_count());
  }
  return cpu_device_count;
}

int local_device_count() { return device_count(); }

void set_cpu_device_count(int count, Location location) {
  const detail::CallSite site("set_cpu_device_count", location);
  if (count < 1 || count > kMaxCpuDevices) {
    detail::fail("cannot have {} devices; the count must be from 1 to {}", count, kMaxCpuDevices);
  }
  cpu_device_count = count;
}

}  // namespace weft
