#include "tools/gpu_simulator/machine/memory.h"

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <map>

#include <unistd.h>

#include "tools/gpu_simulator/machine/refusal.h"
#include "tools/gpu_simulator/machine/settings.h"
#include "tools/gpu_simulator/machine/streams.h"

namespace gpu_simulator {
namespace {

// Linux maps nothing here unless it is asked to, and nor does AddressSanitizer.
constexpr Address kFirstAddress = 0x2000'0000'0000, kLastAddress = 0x4000'0000'0000;
/// Unused addresses on each side of an allocation, so that an overrun reaches no neighbour.
constexpr std::uint64_t kMargin = 1 << 19;
constexpr std::size_t kUsesKept = 64;

struct AddressSpace {
  /// By the start of the margin before each. A freed allocation stays, as null.
  std::map<Address, Allocation*> allocations;
  std::map<int, MemoryInUse> in_use;
  Address next = kFirstAddress;
};

AddressSpace& space() {
  static auto& instance = *new AddressSpace;
  return instance;
}

struct sigaction previous_handler;

void on_segmentation_fault(int signal, siginfo_t* info, void* context) {
  if (is_device_address(address_of(info->si_addr))) {
    constexpr std::string_view kMessage =
        "gpu simulator: [host-access] the host read or wrote through a device pointer\n";
    [[maybe_unused]] const auto written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  }
  if ((previous_handler.sa_flags & SA_SIGINFO) != 0) {
    previous_handler.sa_sigaction(signal, info, context);
  } else {
    sigaction(signal, &previous_handler, nullptr);
    raise(signal);
  }
}

}  // namespace

bool is_device_address(Address address) {
  return address >= kFirstAddress && address < kLastAddress;
}

Allocation::Allocation(int device, std::uint64_t size) : device(device), size(size) {
  MemoryInUse& in_use = space().in_use[device];
  if (size > settings().capacity - in_use.bytes) answer(CUDA_ERROR_OUT_OF_MEMORY);
  const Address start = space().next, end = start + (size / kMargin + 3) * kMargin;
  // A large calloc touches no page, so memory that is never used costs nothing.
  bytes_ = end > kLastAddress ? nullptr : static_cast<std::byte*>(std::calloc(2, size));
  if (bytes_ == nullptr) answer(CUDA_ERROR_OUT_OF_MEMORY);
  address = start + kMargin + 256;
  space().allocations.emplace(start, this);
  space().next = end;
  in_use.bytes += size;
  ++in_use.allocations;
}

Allocation::~Allocation() {
  std::prev(space().allocations.upper_bound(address))->second = nullptr;
  MemoryInUse& in_use = space().in_use[device];
  in_use.bytes -= size;
  --in_use.allocations;
  std::free(bytes_);
}

void Allocation::note_use(Address begin, Address end, bool writes) {
  const Work& work = running_work();
  for (const Use& use : uses_) {
    if (!(writes || use.writes) || use.end <= begin || end <= use.begin) continue;
    if (work.after.includes(use.stream, use.tick)) continue;
    refuse(CUDA_ERROR_LAUNCH_FAILED, "stream-race",
           "it {} {:#x} on GPU {}, which {} {} on another stream, and no event orders the two",
           writes ? "writes" : "reads", std::max(begin, use.begin), device, use.work,
           use.writes ? "writes" : "reads");
  }
  // Whatever conflicts with a use that this one covers also conflicts with this one.
  std::erase_if(uses_, [&](const Use& use) {
    return begin <= use.begin && use.end <= end &&
           (writes || (!use.writes && use.stream == work.stream));
  });
  if (uses_.size() == kUsesKept) uses_.erase(uses_.begin());
  uses_.push_back({begin, end, writes, work.stream, work.tick, work.name});
}

Allocation& locate(int device, Address address, std::uint64_t size, CUresult status) {
  if (!is_device_address(address)) {
    refuse(status, "host-memory", "{:#x} is not an address in device memory", address);
  }
  if (address >= space().next) {
    refuse(status, "out-of-bounds", "{:#x} is far from any allocation", address);
  }
  Allocation* allocation = std::prev(space().allocations.upper_bound(address))->second;
  if (allocation == nullptr) {
    refuse(status, "freed-memory", "{:#x} is in memory that was freed", address);
  }
  const std::uint64_t offset = address - allocation->address;
  if (offset > allocation->size || size > allocation->size - offset) {
    refuse(status, "out-of-bounds", "{} bytes at offset {} of an allocation of {} bytes", size,
           static_cast<std::int64_t>(offset), allocation->size);
  }
  if (allocation->device != device) {
    refuse(status, "other-device", "{:#x} is in the memory of GPU {}, not of GPU {}", address,
           allocation->device, device);
  }
  return *allocation;
}

void refuse_uninitialised(const Allocation& allocation, Address address) {
  refuse(CUDA_ERROR_LAUNCH_FAILED, "uninitialised",
         "it reads offset {} of an allocation of {} bytes, where nothing was written",
         address - allocation.address, allocation.size);
}

const std::byte* read_memory(int device, Address address, std::uint64_t size) {
  Allocation& allocation = locate(device, address, size);
  allocation.note_use(address, address + size, false);
  const std::byte* shadow = allocation.shadow(address);
  if (const void* hole = std::memchr(shadow, 0, size)) {
    refuse_uninitialised(allocation, address + (static_cast<const std::byte*>(hole) - shadow));
  }
  return allocation.data(address);
}

std::byte* write_memory(int device, Address address, std::uint64_t size) {
  Allocation& allocation = locate(device, address, size);
  allocation.note_use(address, address + size, true);
  std::memset(allocation.shadow(address), static_cast<int>(Allocation::kWritten), size);
  return allocation.data(address);
}

MemoryInUse memory_in_use(int device) { return space().in_use[device]; }

void explain_host_access() {
  struct sigaction handler = {};
  handler.sa_sigaction = on_segmentation_fault;
  handler.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &handler, &previous_handler);
}

}  // namespace gpu_simulator
