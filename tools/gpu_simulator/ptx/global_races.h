// Finds global memory that one warp writes and another reads, with no barrier between them. No
// barrier reaches from one block to another.
#pragma once

#include <cstdint>

#include "tools/gpu_simulator/machine/memory.h"
#include "tools/gpu_simulator/ptx/warp.h"

namespace gpu_simulator::ptx {

/// One launch's watch. It starts on an allocation at the first write to it, so that memory that is
/// only read costs nothing.
class GlobalRaces {
 public:
  explicit GlobalRaces(const Kernel& kernel);

  void begin_block();
  void pass_barrier();

  /// Notes a warp's access, and returns false if it races.
  bool visit(Allocation& allocation, Address begin, std::uint64_t size, bool writes,
             int warp) const {
    if (!is_on_ || (!writes && allocation.watch.launch != launch_start_)) return true;
    return visit_cells(allocation, begin, size, writes, warp);
  }

 private:
  bool visit_cells(Allocation& allocation, Address begin, std::uint64_t size, bool writes,
                   int warp) const;

  bool is_on_;
  /// There is a cell for each `1 << granule_shift_` bytes.
  int granule_shift_;
  /// Times only grow, also from launch to launch, so cells never need clearing.
  std::int64_t launch_start_, block_start_ = 0, barrier_ = 0;
};

}  // namespace gpu_simulator::ptx
