// Devices: the places where arrays live and programs run, and the processes that own them.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include "weft/base/error.h"

namespace weft {
namespace detail {

enum class Platform : std::uint8_t { kCpu, kCuda };

/// A device of this process holds no number for it, because `use_communicator` may change that.
inline constexpr int kThisProcess = -1;

struct DeviceAddress {
  Platform platform;
  int process;
  /// The position among that process's devices of the platform.
  int index;

  friend auto operator<=>(const DeviceAddress&, const DeviceAddress&) = default;
};

/// Takes the bits of the communicator and of `MPI_COMM_WORLD`. See weft/mpi.h.
void use_communicator(std::uintptr_t communicator, std::uintptr_t world, Location location);

}  // namespace detail

/// How exactly a GPU multiplies f32 matrices. A CPU always uses all their bits.
enum class Precision : std::uint8_t {
  kF32,
  /// The operands may be rounded to 11 significant bits, for the tensor cores. Sums stay in f32.
  kTf32,
};

/// A GPU, or a thread with its share of the cores.
class Device {
 public:
  /// The default device, which is the first of `local_devices()`.
  Device();
  explicit Device(detail::DeviceAddress address) : address_(address) {}

  /// The position in `devices(platform())`.
  int id() const;
  /// "cpu" or "cuda".
  std::string platform() const;
  /// The name of the processor or the card.
  std::string kind() const;
  /// The process that owns the device.
  int process_index() const;

  friend bool operator==(Device, Device) = default;
  friend detail::DeviceAddress address_of(Device device) { return device.address_; }

 private:
  detail::DeviceAddress address_;
};

/// The device as text, such as "cpu:0".
std::string format_as(Device device);
std::ostream& operator<<(std::ostream& out, Device device);

/// The devices of all processes: the GPUs if there are some, and else the CPU devices.
/// `WEFT_BACKEND=cpu` or `cuda` makes the choice instead.
std::vector<Device> devices();
/// The devices of "cpu" or "cuda" (also called "gpu").
std::vector<Device> devices(std::string_view platform, Location location = Location::current());
/// Those of `devices()` that this process owns.
std::vector<Device> local_devices();
std::vector<Device> local_devices(std::string_view platform,
                                  Location location = Location::current());
/// The sizes of `devices()` and of `local_devices()`.
int device_count();
int local_device_count();

/// Sets how many CPU devices this process has, which must be the same in all. The default is
/// `WEFT_CPU_DEVICES`, or else one per core.
void set_cpu_device_count(int count, Location location = Location::current());

/// This process's rank in the communicator of `use_communicator`, or under `mpirun` or `srun`, and
/// else 0.
int process_index();
/// How many processes that communicator has, or the launcher has started, and else 1.
int process_count();
/// Waits until every process has called it.
void barrier(Location location = Location::current());

}  // namespace weft
