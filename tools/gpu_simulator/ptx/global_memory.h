// One launch's checked view of global memory.
#pragma once

#include <cstdint>
#include <vector>

#include "tools/gpu_simulator/machine/memory.h"
#include "tools/gpu_simulator/ptx/warp.h"

namespace gpu_simulator::ptx {

class GlobalMemory {
 public:
  GlobalMemory(const Kernel& kernel, int device);

  /// Checks the request, counts its sectors, and finds its bytes.
  void resolve(const Op& op, Warp& warp, const Request& request, Places& places);
  /// Checks all that the launch has touched against the work of other streams.
  void note_uses();

  std::uint64_t sectors() const { return sectors_; }

 private:
  /// What one instruction of the kernel has touched. It seldom moves to another allocation.
  struct Site {
    Allocation* allocation = nullptr;
    Address begin = UINT64_MAX, end = 0;
    bool writes = false;

    void note_use();
  };

  /// Points the site at the allocation of the first lane, and returns the lanes that are in it.
  Mask enter_allocation(Site& site, Warp& warp, const Request& request, Mask lanes);
  void check_written(const Site& site, Warp& warp, const Request& request, Mask lanes);

  int device_;
  bool has_word_atomics_;
  std::vector<Site> sites_;
  std::uint64_t sectors_ = 0;
};

}  // namespace gpu_simulator::ptx
