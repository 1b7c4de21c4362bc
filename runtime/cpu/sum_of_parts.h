// Long f32 sums that a library computes in short parts, which are then added in f64. Internal.
#pragma once

#include <cstdint>
#include <functional>

namespace weft::runtime {

struct Parts {
  /// How many there are, and the elements of each.
  std::int64_t count, size;
  std::function<void(std::int64_t part, float* elements)> compute;
};

/// Computes one part after the other, each with the whole team.
void sum_in_turn(const Parts& parts, float* result);
/// Gives each thread of the team a share of the parts.
void sum_side_by_side(const Parts& parts, float* result);

}  // namespace weft::runtime
