#include "weft/runtime/device.h"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <optional>
#include <ostream>

#include "weft/base/fail.h"
#include "weft/runtime/cpu/threads.h"
#include "weft/runtime/cuda/discovery.h"
#include "weft/runtime/platform.h"

namespace weft {
namespace {

using detail::kThisProcess;
using detail::Platform;

/// Each device is a thread, with a channel to every other one.
constexpr int kMaxCpuDevices = 1024;

/// Marks a name whose number counts within the process.
constexpr std::string_view kLocalPrefix = "local ";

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

std::optional<Platform> platform_called(std::string_view name) {
  if (name == "cpu") return Platform::kCpu;
  if (name == "cuda" || name == "gpu") return Platform::kCuda;
  return std::nullopt;
}

Platform known_platform(std::string_view name) {
  if (const std::optional<Platform> platform = platform_called(name)) return *platform;
  detail::fail(R"(there are no devices of the platform "{}"; try "cpu" or "cuda")", name);
}

Platform choose_platform() {
  const char* setting = std::getenv("WEFT_BACKEND");
  if (setting == nullptr || *setting == '\0') {
    return runtime::cuda::is_usable() ? Platform::kCuda : Platform::kCpu;
  }
  const std::optional<Platform> platform = platform_called(setting);
  if (!platform) detail::fail("WEFT_BACKEND is \"{}\", but must be cpu or cuda", setting);
  // This throws if the platform cannot work.
  runtime::devices_per_process(*platform);
  return *platform;
}

std::vector<Device> devices_of(Platform platform, int process) {
  const int count = runtime::devices_per_process(platform);
  std::vector<Device> found;
  found.reserve(count);
  for (int index = 0; index < count; ++index) {
    found.push_back(runtime::device_at(platform, process, index));
  }
  return found;
}

std::vector<Device> devices_of_all(Platform platform) {
  std::vector<Device> found;
  for (int process = 0; process < process_count(); ++process) {
    std::ranges::copy(devices_of(platform, process), std::back_inserter(found));
  }
  return found;
}

}  // namespace

namespace runtime {

Platform default_platform() { return platform_of(Device()); }

int devices_per_process(Platform platform) {
  if (platform == Platform::kCuda) return cuda::gpu_count();
  if (int unset = 0; cpu_device_count == unset) {
    cpu_device_count.compare_exchange_strong(unset, default_cpu_device_count());
  }
  return cpu_device_count;
}

Device device_at(Platform platform, int process, int index) {
  return Device({platform, process == current_place().index ? kThisProcess : process, index});
}

/// A trace of a `pmap` on this process alone stays right if the processes get new numbers.
std::vector<std::string> names_of(std::span<const Device> devices) {
  const bool counts_locally = current_place().count > 1 && std::ranges::all_of(devices, is_local);
  std::vector<std::string> names;
  for (const Device device : devices) {
    names.push_back(counts_locally ? std::string(kLocalPrefix) + device.platform() + ':' +
                                         std::to_string(address_of(device).index)
                                   : format_as(device));
  }
  return names;
}

Device device_named(std::string_view name) {
  const bool counts_locally = name.starts_with(kLocalPrefix);
  if (counts_locally) name.remove_prefix(kLocalPrefix.size());
  const std::size_t colon = name.find(':');
  const Platform platform = known_platform(name.substr(0, colon));
  const int each = devices_per_process(platform);
  const int count = counts_locally ? each : each * current_place().count;
  const std::string_view number = colon == std::string_view::npos ? "" : name.substr(colon + 1);
  int id = -1;
  if (std::from_chars(number.begin(), number.end(), id).ptr != number.end() || id < 0 ||
      id >= count) {
    detail::fail("there is no device {}; that platform has {}", name, count);
  }
  return device_at(platform, counts_locally ? kThisProcess : id / each, id % each);
}

}  // namespace runtime

Device::Device() {
  static const Device first({choose_platform(), kThisProcess, 0});
  address_ = first.address_;
}

int Device::id() const {
  if (process_index() == 0) return address_.index;
  return process_index() * runtime::devices_per_process(address_.platform) + address_.index;
}

int Device::process_index() const {
  return runtime::is_local(*this) ? runtime::current_place().index : address_.process;
}

std::string Device::platform() const { return runtime::is_gpu(*this) ? "cuda" : "cpu"; }

std::string Device::kind() const {
  return runtime::is_gpu(*this) ? runtime::cuda::gpu_name(address_.index) : processor_name();
}

std::string format_as(Device device) {
  return device.platform() + ':' + std::to_string(device.id());
}

std::ostream& operator<<(std::ostream& out, Device device) { return out << format_as(device); }

std::vector<Device> devices() { return devices_of_all(runtime::default_platform()); }

std::vector<Device> devices(std::string_view platform, Location location) {
  const detail::CallSite site("devices", location);
  return devices_of_all(known_platform(platform));
}

std::vector<Device> local_devices() {
  return devices_of(runtime::default_platform(), kThisProcess);
}

std::vector<Device> local_devices(std::string_view platform, Location location) {
  const detail::CallSite site("local_devices", location);
  return devices_of(known_platform(platform), kThisProcess);
}

int device_count() { return local_device_count() * process_count(); }

int local_device_count() { return runtime::devices_per_process(runtime::default_platform()); }

void set_cpu_device_count(int count, Location location) {
  const detail::CallSite site("set_cpu_device_count", location);
  if (count < 1 || count > kMaxCpuDevices) {
    detail::fail("cannot have {} devices; the count must be from 1 to {}", count, kMaxCpuDevices);
  }
  cpu_device_count = count;
}

}  // namespace weft
