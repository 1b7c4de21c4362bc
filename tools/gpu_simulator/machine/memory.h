// Device memory. Its addresses are never reused and are not mapped in the host, so a stale pointer
// or a read by the host is always caught. Each byte has a shadow that says if it was written.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include <cuda.h>

namespace gpu_simulator {

using Address = std::uint64_t;

inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

inline bool overlap(Address a, std::uint64_t a_size, Address b, std::uint64_t b_size) {
  return a_size > 0 && b_size > 0 && a < b + b_size && b < a + a_size;
}

/// Is this in the range that device allocations come from?
bool is_device_address(Address address);

class Allocation {
 public:
  /// The shadow of a byte that has been written. That of any other is 0.
  static constexpr std::byte kWritten{0xff};

  /// Answers that memory is full if it is. The address is aligned to 256 bytes and no more.
  Allocation(int device, std::uint64_t size);
  Allocation(const Allocation&) = delete;
  ~Allocation();

  std::byte* data(Address at) const { return bytes_ + (at - address); }
  std::byte* shadow(Address at) const { return data(at) + size; }
  template <class T>
  T* as(Address at) const {
    return reinterpret_cast<T*>(data(at));
  }

  /// Notes that the running work uses [begin, end), and refuses if work on another stream does too
  /// with nothing to order the two.
  void note_use(Address begin, Address end, bool writes);

  const int device;
  const std::uint64_t size;
  Address address;
  bool is_constant = false;

  /// Room for the search for races within a launch, which allocates it with calloc.
  struct Watch {
    std::unique_ptr<std::int64_t[], void (*)(void*)> cells{nullptr, std::free};
    std::size_t size = 0;
    /// The last launch that wrote to the allocation.
    std::int64_t launch = 0;
  } watch;

 private:
  struct Use {
    Address begin, end;
    bool writes;
    int stream;
    std::uint64_t tick;
    std::string work;
  };

  std::byte* bytes_;
  std::vector<Use> uses_;
};

/// The allocation of `device` that holds all these bytes. Otherwise refuses with `status`, and says
/// where they are.
Allocation& locate(int device, Address address, std::uint64_t size,
                   CUresult status = CUDA_ERROR_ILLEGAL_ADDRESS);

[[noreturn]] void refuse_uninitialised(const Allocation& allocation, Address address);

/// Checked access for the running work. Reading refuses bytes that were never written.
const std::byte* read_memory(int device, Address address, std::uint64_t size);
std::byte* write_memory(int device, Address address, std::uint64_t size);

struct MemoryInUse {
  std::uint64_t bytes = 0, allocations = 0;
};
MemoryInUse memory_in_use(int device);

/// Makes the crash of a host that touches a device address say so.
void explain_host_access();

}  // namespace gpu_simulator
