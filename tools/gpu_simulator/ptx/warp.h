// The state of a running kernel, as its ops see it.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "tools/gpu_simulator/ptx/program.h"

namespace gpu_simulator::ptx {

class GlobalMemory;
class SharedMemory;

struct alignas(64) Register : std::array<Bits, kWarpSize> {};

/// Iterates over the lanes in a mask.
class Lanes {
 public:
  explicit Lanes(Mask mask) : mask_(mask) {}
  Lanes begin() const { return *this; }
  Lanes end() const { return Lanes(0); }
  int operator*() const { return std::countr_zero(mask_); }
  void operator++() { mask_ &= mask_ - 1; }
  bool operator==(const Lanes&) const = default;

 private:
  Mask mask_;
};

inline bool has_lane(Mask mask, int lane) { return (mask >> lane & 1) != 0; }

/// The lanes in which a predicate is true.
inline Mask true_lanes(const Register& predicate) {
  Mask mask = 0;
  for (int lane = 0; lane < kWarpSize; ++lane)
    mask |= static_cast<Mask>(predicate[lane] & 1) << lane;
  return mask;
}

/// Do all lanes, active or not, have the same value?
inline bool is_uniform(const std::array<Bits, kWarpSize>& values) {
  Bits differences = 0;
  for (const Bits value : values) differences |= value ^ values[0];
  return differences == 0;
}

enum class Access : std::uint8_t { kRead, kWrite, kAtomic };

/// One access by some lanes of a warp, to `size` bytes each.
struct Request {
  Access access;
  std::uint32_t size;
  Mask lanes;
  std::array<Address, kWarpSize> addresses;
};
/// Where each lane's bytes are in the host's memory.
using Places = std::array<std::byte*, kWarpSize>;

struct Block {
  const Kernel& kernel;
  GlobalMemory& global;
  SharedMemory& shared;
  std::uint32_t threads;
  /// For `bar.red`: the threads that voted true at the barrier ahead, and at the last one.
  std::uint32_t votes = 0, last_votes = 0;
};

struct Warp {
  Block* block;
  /// Its position in the block, and the lanes that have a thread.
  int index;
  Mask threads;
  Register* registers;
  /// For each local variable, each lane's bytes followed by their shadows.
  std::vector<std::vector<std::byte>> local = {};
  /// The lane that an error message names.
  int blamed_lane = 0;

  Register& operator[](Reg reg) const { return registers[reg]; }
  int thread(int lane) const { return index * kWarpSize + lane; }
};

}  // namespace gpu_simulator::ptx
