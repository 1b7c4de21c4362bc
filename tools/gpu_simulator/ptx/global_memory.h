// One launch's checked view of global memory.
#pragma once

#include <cstdint>
#include <vector>

#include "tools/gpu_simulator/machine/memory.h"
#include "tools/gpu_simulator/ptx/global_races.h"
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

  GlobalRaces races;

 private:
  /// What one instruction of the kernel has touched. It seldom moves to another allocation.
  struct Site {
    Allocation* allocation = nullptr;
    Address begin = UINT64_MAX, end = 0;
    bool writes = false;

    bool holds(Address address, std::uint64_t size) const;
    void note_use();
  };

  /// A quick way for a warp whose lanes are side by side. Returns false if it does not apply.
  bool resolve_as_one(Site& site, Warp& warp, const Request& request, Places& places);
  void resolve_each(Site& site, Warp& warp, const Request& request, Places& places);
  void move_site(Site& site, Address address, const Request& request);
  void check_partly_written(const Allocation& allocation, Address address, std::uint32_t size);

  int device_;
  bool has_word_atomics_;
  std::vector<Site> sites_;
  std::uint64_t sectors_ = 0;
};

}  // namespace gpu_simulator::ptx
