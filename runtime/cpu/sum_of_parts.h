// Long f32 sums that a library computes in short parts, which are then added in f64. Internal.
#pragma once

#include <cstdint>
#include <functional>

namespace weft::runtime {

/// How many parts there are, and the elements of each.
struct Parts {
  std::int64_t count, size;
};
using ComputePart = std::function<void(std::int64_t part, float* elements)>;

/// Computes one part after the other, each with the whole team.
void sum_in_turn(Parts parts, const ComputePart& compute, float* result);

}  // namespace weft::runtime
