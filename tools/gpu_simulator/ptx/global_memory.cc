#include "tools/gpu_simulator/ptx/global_memory.h"

#include <algorithm>
#include <cstring>

#include "tools/gpu_simulator/machine/refusal.h"

namespace gpu_simulator::ptx {
namespace {

constexpr Address kSectorSize = 32;

/// An aligned access lies in one sector, so this counts distinct addresses.
int count_sectors(const Request& request) {
  std::array<Address, kWarpSize> sectors;
  int count = 0;
  Address last = 0;
  bool is_ascending = true;
  for (const int lane : Lanes(request.lanes)) {
    const Address sector = request.addresses[lane] / kSectorSize;
    sectors[count] = sector;
    count += sector != last ? 1 : 0;
    is_ascending &= sector >= last;
    last = sector;
  }
  if (is_ascending) return count;
  std::sort(sectors.begin(), sectors.begin() + count);
  return static_cast<int>(std::unique(sectors.begin(), sectors.begin() + count) - sectors.begin());
}

/// Marks the bytes of a write as written, or else says if all the bytes were. A `T` has the size
/// of the access.
template <class T>
bool use_shadows(const Allocation& allocation, const Request& request, Mask lanes) {
  std::byte* const shadow = allocation.shadow(allocation.address);
  const Address base = allocation.address;
  const auto written = static_cast<T>(~T{0});
  T all = written;
  if (request.access == Access::kWrite) {
    for (const int lane : Lanes(lanes)) {
      std::memcpy(shadow + (request.addresses[lane] - base), &written, sizeof(T));
    }
    return true;
  }
  for (const int lane : Lanes(lanes)) {
    T one;
    std::memcpy(&one, shadow + (request.addresses[lane] - base), sizeof(T));
    all &= one;
  }
  return all == written;
}

constexpr std::array kUseShadows = {use_shadows<std::uint8_t>, use_shadows<std::uint16_t>,
                                    use_shadows<std::uint32_t>, use_shadows<std::uint64_t>,
                                    use_shadows<unsigned __int128>};

/// The lanes whose bytes all lie in the allocation.
Mask lanes_inside(const Allocation& allocation, const Request& request) {
  if (allocation.size < request.size) return 0;
  const Address first = allocation.address, span = allocation.size - request.size;
  Mask inside = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    inside |= Mask{request.addresses[lane] - first <= span} << lane;
  }
  return inside;
}

}  // namespace

GlobalMemory::GlobalMemory(const Kernel& kernel, int device)
    : device_(device), has_word_atomics_(kernel.has_word_atomics), sites_(kernel.memory_accesses) {}

void GlobalMemory::Site::note_use() {
  if (begin < end) allocation->note_use(begin, end, writes);
}

Mask GlobalMemory::enter_allocation(Site& site, Warp& warp, const Request& request, Mask lanes) {
  if (site.allocation != nullptr) {
    if (const Mask inside = lanes & lanes_inside(*site.allocation, request)) return inside;
  }
  warp.blamed_lane = *Lanes(lanes);
  site.note_use();
  site = {.allocation = &locate(device_, request.addresses[warp.blamed_lane], request.size),
          .writes = request.access != Access::kRead};
  if (site.writes && site.allocation->is_constant) {
    refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "constant-memory", "it writes to constant memory");
  }
  return lanes & lanes_inside(*site.allocation, request);
}

void GlobalMemory::check_written(const Site& site, Warp& warp, const Request& request, Mask lanes) {
  for (const int lane : Lanes(lanes)) {
    const std::byte* shadow = site.allocation->shadow(request.addresses[lane]);
    const auto written = std::count(shadow, shadow + request.size, Allocation::kWritten);
    // The word around a narrow atomic may reach into the padding after an array.
    if (written == request.size || (has_word_atomics_ && request.size == 4 && written > 0))
      continue;
    warp.blamed_lane = lane;
    note_uses();  // If another stream should have written it, that says more.
    refuse_uninitialised(*site.allocation, request.addresses[lane]);
  }
}

void GlobalMemory::resolve(const Op& op, Warp& warp, const Request& request, Places& places) {
  Site& site = sites_[op.target];
  for (Mask left = request.lanes; left != 0;) {
    const Mask lanes = enter_allocation(site, warp, request, left);
    left &= ~lanes;
    const Address base = site.allocation->address;
    std::byte* const data = site.allocation->data(base);
    Address lowest = site.begin, highest = 0;
    for (const int lane : Lanes(lanes)) {
      const Address address = request.addresses[lane];
      places[lane] = data + (address - base);
      lowest = std::min(lowest, address);
      highest = std::max(highest, address);
    }
    site.begin = lowest;
    site.end = std::max(site.end, highest + request.size);
    if (!kUseShadows[std::countr_zero(request.size)](*site.allocation, request, lanes)) {
      check_written(site, warp, request, lanes);
    }
  }
  if (op.space != Space::kConst) sectors_ += count_sectors(request);
}

void GlobalMemory::note_uses() {
  for (Site& site : sites_) site.note_use();
}

}  // namespace gpu_simulator::ptx
