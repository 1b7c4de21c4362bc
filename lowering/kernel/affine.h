// Positions in arrays, as sums of a kernel's loop counters and of other index nodes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "weft/ir/shape.h"

namespace weft::lowering {

using NodeId = int;
using LoopId = int;
inline constexpr LoopId kNoLoop = -1;
/// Bit i stands for loop i.
using LoopSet = std::uint64_t;
inline constexpr int kMaxLoops = 64;

inline LoopSet set_of(LoopId loop) { return LoopSet{1} << loop; }
LoopSet set_of(std::span<const LoopId> loops);
inline bool has_loop(LoopSet loops, LoopId loop) {
  return loop != kNoLoop && (loops & set_of(loop)) != 0;
}

/// From `low` to `high`, both included.
struct Range {
  std::int64_t low = 0, high = 0;
};

/// A constant plus multiples of index nodes, such as 100 i + j - 1.
struct Affine {
  struct Summand {
    NodeId node;
    std::int64_t factor;
    friend bool operator==(const Summand&, const Summand&) = default;
  };

  Affine(std::int64_t value = 0) : constant(value) {}
  static Affine of(NodeId node);

  std::int64_t constant;
  /// Sorted by node, and no factor is 0.
  std::vector<Summand> summands;

  friend bool operator==(const Affine&, const Affine&) = default;
};

Affine operator+(const Affine& a, const Affine& b);
Affine operator*(const Affine& a, std::int64_t factor);
inline Affine operator-(const Affine& a, const Affine& b) { return a + b * -1; }

/// A position in an array, with one expression for each axis.
using Position = std::vector<Affine>;

/// The offset of a position in a row-major array.
Affine offset_of(const Position& position, const Shape& shape);

/// Interval arithmetic, given the range of each index node.
template <class RangeOfNode>
Range bound(const Affine& index, const RangeOfNode& range_of_node) {
  Range sum{index.constant, index.constant};
  for (const auto [node, factor] : index.summands) {
    const Range own = range_of_node(node);
    sum.low += factor * (factor > 0 ? own.low : own.high);
    sum.high += factor * (factor > 0 ? own.high : own.low);
  }
  return sum;
}

}  // namespace weft::lowering
