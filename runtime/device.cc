#include "weft/runtime/device.h"

#include <atomic>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <ostream>

#include "weft/ir/fail.h"
#include "weft/runtime/cpu/threads.h"
#include "weft/runtime/cuda/discovery.h"
#include "weft/runtime/platform.h"

namespace weft {
namespace {

using detail::Platform;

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

/// The devices of the processes from `first` up to `last`.
std::vector<Device> devices_of(Platform platform, int first, int last) {
  const int count = runtime::devices_per_process(platform);
  std::vector<Device> found;
  for (int process = first; process < last; ++process) {
    for (int index = 0; index < count; ++index) found.push_back(Device({platform, process, index}));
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

Device device_named(std::string_view name) {
  const std::size_t colon = name.find(':');
  const Platform platform = known_platform(name.substr(0, colon));
  const int each = devices_per_process(platform), count = each * process_count();
  const std::string_view number = colon == std::string_view::npos ? "" : name.substr(colon + 1);
  int id = -1;
  if (std::from_chars(number.begin(), number.end(), id).ptr != number.end() || id < 0 ||
      id >= count) {
    detail::fail("there is no device {}; that platform has {}", name, count);
  }
  return Device({platform, id / each, id % each});
}

}  // namespace runtime

Device::Device() {
  static const Device first({choose_platform(), weft::process_index(), 0});
  address_ = first.address_;
}

int Device::id() const {
  if (address_.process == 0) return address_.index;
  return address_.process * runtime::devices_per_process(address_.platform) + address_.index;
}

std::string Device::platform() const { return runtime::is_gpu(*this) ? "cuda" : "cpu"; }

std::string Device::kind() const {
  return runtime::is_gpu(*this) ? runtime::cuda::gpu_name(address_.index) : processor_name();
}

std::string format_as(Device device) {
  return device.platform() + ':' + std::to_string(device.id());
}

std::ostream& operator<<(std::ostream& out, Device device) { return out << format_as(device); }

std::vector<Device> devices() {
  return devices_of(runtime::default_platform(), 0, process_count());
}

std::vector<Device> devices(std::string_view platform, Location location) {
  const detail::CallSite site("devices", location);
  return devices_of(known_platform(platform), 0, process_count());
}

std::vector<Device> local_devices() {
  return devices_of(runtime::default_platform(), process_index(), process_index() + 1);
}

std::vector<Device> local_devices(std::string_view platform, Location location) {
  const detail::CallSite site("local_devices", location);
  return devices_of(known_platform(platform), process_index(), process_index() + 1);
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
