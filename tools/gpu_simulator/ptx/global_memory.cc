#include "tools/gpu_simulator/ptx/global_memory.h"

#include <algorithm>
#include <cstring>
#include <utility>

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

/// Marks the bytes of a write as written, or else says if they all were.
template <std::size_t kSize>
bool use_shadow(std::byte* shadow, Access access) {
  constexpr std::array<std::uint64_t, 2> kAllWritten = {UINT64_MAX, UINT64_MAX};
  if (access != Access::kWrite) return std::memcmp(shadow, kAllWritten.data(), kSize) == 0;
  std::memcpy(shadow, kAllWritten.data(), kSize);
  return true;
}

bool use_shadow(std::byte* shadow, const Request& request) {
  switch (request.size) {
    case 1:
      return use_shadow<1>(shadow, request.access);
    case 2:
      return use_shadow<2>(shadow, request.access);
    case 4:
      return use_shadow<4>(shadow, request.access);
    case 8:
      return use_shadow<8>(shadow, request.access);
    default:
      return use_shadow<16>(shadow, request.access);
  }
}

bool is_side_by_side(const Request& request) {
  Address differences = 0, expected = request.addresses[0];
  for (const Address address : request.addresses) {
    differences |= address ^ expected;
    expected += request.size;
  }
  return request.lanes == kAllLanes && differences == 0;
}

[[noreturn]] void refuse_race(const Allocation& allocation, Address address, bool writes) {
  refuse(CUDA_ERROR_LAUNCH_FAILED, "global-race",
         "it {} at offset {} of an allocation of {} bytes, where another warp {} with no barrier "
         "in between",
         writes ? "writes" : "reads", address - allocation.address, allocation.size,
         writes ? "read" : "wrote");
}

}  // namespace

GlobalMemory::GlobalMemory(const Kernel& kernel, int device)
    : races(kernel),
      device_(device),
      has_word_atomics_(kernel.has_word_atomics),
      sites_(kernel.memory_accesses) {}

bool GlobalMemory::Site::holds(Address address, std::uint64_t size) const {
  return allocation != nullptr && size <= allocation->size &&
         address - allocation->address <= allocation->size - size;
}

void GlobalMemory::Site::note_use() {
  if (begin < end) allocation->note_use(begin, end, writes);
}

void GlobalMemory::move_site(Site& site, Address address, const Request& request) {
  site.note_use();
  site = {.allocation = &locate(device_, address, request.size),
          .writes = request.access != Access::kRead};
  if (site.writes && site.allocation->is_constant) {
    refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "constant-memory", "it writes to constant memory");
  }
}

void GlobalMemory::check_partly_written(const Allocation& allocation, Address address,
                                        std::uint32_t size) {
  const std::byte* const shadow = allocation.shadow(address);
  // The word around a narrow atomic may reach into the padding after an array.
  if (has_word_atomics_ && size == 4 && std::count(shadow, shadow + size, Allocation::kWritten) > 0)
    return;
  note_uses();  // If another stream should have written it, that says more.
  refuse_uninitialised(allocation, address);
}

bool GlobalMemory::resolve_as_one(Site& site, Warp& warp, const Request& request, Places& places) {
  const Address begin = request.addresses[0], size = Address{kWarpSize} * request.size;
  if (!site.holds(begin, size) || !is_side_by_side(request)) return false;
  Allocation& allocation = *site.allocation;
  if (request.access == Access::kWrite) {
    std::fill_n(allocation.shadow(begin), size, Allocation::kWritten);
  } else if (std::memchr(allocation.shadow(begin), 0, size) != nullptr) {
    return false;
  }
  if (!races.visit(allocation, begin, size, site.writes, warp.index)) return false;
  site.begin = std::min(site.begin, begin);
  site.end = std::max(site.end, begin + size);
  std::byte* place = allocation.data(begin);
  const std::size_t step = request.size;
  for (std::byte*& entry : places) entry = std::exchange(place, place + step);
  return true;
}

void GlobalMemory::resolve_each(Site& site, Warp& warp, const Request& request, Places& places) {
  const std::byte* previous = nullptr;
  for (const int lane : Lanes(request.lanes)) {
    const Address address = request.addresses[lane];
    warp.blamed_lane = lane;
    if (!site.holds(address, request.size)) move_site(site, address, request);
    Allocation& allocation = *site.allocation;
    places[lane] = allocation.data(address);
    if (std::exchange(previous, places[lane]) == places[lane]) continue;
    site.begin = std::min(site.begin, address);
    site.end = std::max(site.end, address + request.size);
    if (!use_shadow(allocation.shadow(address), request))
      check_partly_written(allocation, address, request.size);
    if (!races.visit(allocation, address, request.size, site.writes, warp.index))
      refuse_race(allocation, address, site.writes);
  }
}

void GlobalMemory::resolve(const Op& op, Warp& warp, const Request& request, Places& places) {
  Site& site = sites_[op.target];
  const bool is_one_range = resolve_as_one(site, warp, request, places);
  if (!is_one_range) resolve_each(site, warp, request, places);
  if (op.space == Space::kConst) return;
  sectors_ += is_one_range ? request.addresses.back() / kSectorSize -
                                 request.addresses.front() / kSectorSize + 1
                           : count_sectors(request);
}

void GlobalMemory::note_uses() {
  for (Site& site : sites_) site.note_use();
}

}  // namespace gpu_simulator::ptx
