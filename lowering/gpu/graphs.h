// Which steps of a plan are replayed together as one CUDA graph.
//
// A graph can hold launches, copies, products, and short counted loops of those. It cannot hold a
// step that waits for the GPU, communicates, or runs code on the host.
#pragma once

#include <cstdint>
#include <vector>

#include "weft/lowering/gpu/module.h"
#include "weft/lowering/plan/plan.h"

namespace weft::lowering {

/// Both are by step, and 0 where no graph starts.
struct Graphs {
  /// How many steps the graph that starts here holds.
  std::vector<std::size_t> steps;
  /// At the first step of a long loop's body: how many trips one graph holds. The number is even,
  /// so carries that trade places end where they began, and the same graph can run again.
  std::vector<std::int64_t> trips;
};

Graphs find_graphs(const Plan& plan, const GpuModule& module);

}  // namespace weft::lowering
