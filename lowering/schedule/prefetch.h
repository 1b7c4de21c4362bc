// Which memory a CPU kernel asks for ahead of time, and in which of its passes over a row.
//
// The processor prefetches only what is being read. In a kernel like softmax that leaves the memory
// idle during the passes that compute, and the arithmetic idle during those that move data.
#pragma once

#include <cstdint>
#include <vector>

#include "weft/lowering/kernel/kernel.h"

namespace weft::lowering {

/// The pass that stores the roots. Any other is named by its reduction.
inline constexpr NodeId kRootsPass = -1;

struct Prefetch {
  NodeId pass;
  /// The loop along which the elements are neighbours.
  LoopId loop;
  int slot;
  DType dtype;
  /// Ahead of the offset that the kernel has reached.
  Affine offset;
};

std::vector<Prefetch> plan_prefetches(const Kernel& kernel);

}  // namespace weft::lowering
