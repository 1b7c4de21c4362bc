// Runs a kernel: block after block, and in a block each warp as far as the next barrier.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "tools/gpu_simulator/counters.h"
#include "tools/gpu_simulator/ptx/program.h"

namespace gpu_simulator::ptx {

using Extent = std::array<std::uint32_t, 3>;

inline std::uint64_t volume(const Extent& extent) {
  return std::uint64_t{extent[0]} * extent[1] * extent[2];
}

struct Launch {
  int device;
  Extent grid, block;
  std::uint32_t dynamic_shared_bytes;
  std::vector<std::byte> parameters;
};

/// Refuses with the place in the text and the thread if the kernel breaks a rule.
WeftSimCost execute(const Module& module, const Kernel& kernel, const Launch& launch);

}  // namespace gpu_simulator::ptx
