// Devices: the places where arrays live and programs run.
#pragma once

#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include "weft/ir/error.h"

namespace weft {

class Device;
namespace detail {
Device device_with_id(int id);
}

/// A CPU device is a thread with its share of the cores.
class Device {
 public:
  /// The first device.
  Device() = default;

  /// The position in `devices()`.
  int id() const { return id_; }
  /// "cpu".
  std::string platform() const;
  /// The processor's name.
  std::string kind() const;

  friend bool operator==(Device, Device) = default;

 private:
  friend Device detail::device_with_id(int id);
  int id_ = 0;
};

/// The device as text, such as "cpu:0".
std::string format_as(Device device);
std::ostream& operator<<(std::ostream& out, Device device);

/// All devices of the default platform.
std::vector<Device> devices();
/// All devices of one platform.
std::vector<Device> devices(std::string_view platform, Location location = Location::current());
/// The devices of this process.
std::vector<Device> local_devices();
int device_count();
int local_device_count();

/// Sets how many CPU devices there are. The default is `WEFT_CPU_DEVICES`, or else one per core.
void set_cpu_device_count(int count, Location location = Location::current());

}  // namespace weft
