// A block's shared memory. It remembers who last wrote and read each place, and so finds a missing
// barrier whatever the order in which the threads ran.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "tools/gpu_simulator/ptx/warp.h"

namespace gpu_simulator::ptx {

/// The variable that holds all these bytes of shared or local memory. Refuses if there is none.
std::size_t find_variable(const std::vector<Variable>& variables, Address address,
                          std::uint32_t size);

class SharedMemory {
 public:
  SharedMemory(const Kernel& kernel, std::uint32_t dynamic_bytes);

  /// Forgets all that was written.
  void begin_block();
  void pass_barrier() { barrier_ = ++now_; }
  void pass_warp_barrier(const Warp& warp) { warp_barriers_[warp.index] = ++now_; }

  /// Checks the request and finds its bytes. Lanes of one store may write the same place.
  void resolve(Warp& warp, const Request& request, Places& places);

 private:
  /// Counts the requests and barriers of a launch.
  using Time = std::uint32_t;

  enum class Visitors : std::uint8_t { kOneThread, kOneWarp, kSeveralWarps };
  /// Accesses that no barrier separates. With several threads, `thread` is one of them.
  struct Visit {
    Time time = 0;
    std::uint16_t thread = 0;
    Visitors visitors = Visitors::kOneThread;
    bool is_atomic = false;
  };
  struct Cell {
    Visit write, read;
  };

  bool is_ordered_before(const Visit& visit, unsigned thread) const;
  void join(Visit& visit, unsigned thread, bool is_atomic) const;
  /// Returns the earlier visit that makes this one wrong, if there is one.
  const Visit* visit(Cell& cell, Access access, unsigned thread) const;
  [[noreturn]] void refuse_visit(const Cell& cell, const Visit& earlier, Access access, int thread,
                                 Address address) const;

  std::vector<Variable> variables_;
  /// Where each variable starts in `bytes_`.
  std::vector<std::size_t> starts_;
  std::vector<std::byte> bytes_;
  /// There is a cell for each `1 << granule_shift_` bytes.
  int granule_shift_;
  std::vector<Cell> cells_;
  Time now_ = 0, block_start_ = 0, barrier_ = 0;
  std::array<Time, 32> warp_barriers_ = {};
};

}  // namespace gpu_simulator::ptx
