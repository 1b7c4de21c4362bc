#include "tools/gpu_simulator/ptx/global_races.h"

#include <bit>
#include <cstdlib>
#include <new>

#include "tools/gpu_simulator/machine/settings.h"

namespace gpu_simulator::ptx {
namespace {

// A cell is the time of its last visit, above four pairs of flags. A time names a warp of a block
// between two barriers. Each pair says if the place was read and if it was written:
enum Pair : std::uint8_t {
  /// by that warp since the barrier,
  kByWarp = 0,
  /// by other warps since the barrier,
  kByOtherWarps = 2,
  /// by its block,
  kByBlock = 4,
  /// and by earlier blocks.
  kByOtherBlocks = 6,
};
constexpr std::int64_t kRead = 1, kWritten = 2, kBoth = 3;
constexpr int kFlagBits = 8;

std::int64_t next_time() {
  constexpr int kMaxWarps = 32;
  static std::int64_t now = 0;
  return now += kMaxWarps << kFlagBits;
}

}  // namespace

GlobalRaces::GlobalRaces(const Kernel& kernel)
    : is_on_(settings().finds_global_races && !kernel.has_atomics_or_fences),
      granule_shift_(std::countr_zero(kernel.store_granule)),
      launch_start_(next_time()) {}

void GlobalRaces::begin_block() { block_start_ = barrier_ = next_time(); }

void GlobalRaces::pass_barrier() { barrier_ = next_time(); }

bool GlobalRaces::visit_cells(Allocation& allocation, Address begin, std::uint64_t size,
                              bool writes, int warp) const {
  Allocation::Watch& watch = allocation.watch;
  watch.launch = launch_start_;
  if (const std::size_t needed = (allocation.size >> granule_shift_) + 1; watch.size < needed) {
    watch.cells.reset(static_cast<std::int64_t*>(std::calloc(needed, sizeof(std::int64_t))));
    watch.size = watch.cells ? needed : 0;
    if (!watch.cells) throw std::bad_alloc();
  }
  const std::int64_t launch = launch_start_, block = block_start_, barrier = barrier_;
  const std::int64_t now = barrier + (warp << kFlagBits), access = writes ? kWritten : kRead;
  const std::uint64_t offset = begin - allocation.address,
                      last = (offset + size - 1) >> granule_shift_;
  std::int64_t* const cells = watch.cells.get();
  std::int64_t seen = 0;
  for (std::uint64_t i = offset >> granule_shift_; i <= last; ++i) {
    const std::int64_t old = cells[i];
    const auto pair = [old](Pair which) { return old >> which & kBoth; };
    std::int64_t flags = old & 0xff;
    if (old - flags != now) flags = (flags & ~kBoth) | pair(kByWarp) << kByOtherWarps;
    if (old < barrier) flags &= kBoth << kByBlock | kBoth << kByOtherBlocks;
    if (old < block) flags = (pair(kByBlock) | pair(kByOtherBlocks)) << kByOtherBlocks;
    if (old < launch) flags = 0;
    seen |= flags;
    cells[i] = now | flags | access << kByWarp | access << kByBlock;
  }
  // Two writes may race, as in a scatter whose indices repeat.
  return ((seen >> kByOtherWarps | seen >> kByOtherBlocks) & (kBoth ^ access)) == 0;
}

}  // namespace gpu_simulator::ptx
