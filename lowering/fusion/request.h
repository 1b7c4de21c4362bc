// A kernel's wish for one element of a variable, and what granting it by inlining would cost.
#pragma once

#include <cstdint>
#include <vector>

#include "weft/lowering/kernel/kernel.h"

namespace weft::lowering {

using StepId = int;

/// One run of a loop around a value. A softmax runs the loop over its row in three *passes*: for
/// the maximum, for the sum, and for the kernel's own stores.
struct LoopRun {
  static constexpr ir::Var kOwnPass = -1, kSeveralPasses = -2;

  LoopId loop;
  /// The result of the reduction that runs the loop, or one of the above.
  ir::Var pass;

  friend bool operator==(const LoopRun&, const LoopRun&) = default;
};
/// The loops around a value, from the outermost.
using Surroundings = std::vector<LoopRun>;

/// The kernel's nest.
Surroundings own_loops(const Kernel& kernel);
/// Drops the inner loops that an element at this position would be hoisted out of.
Surroundings loops_that_matter(const Kernel& kernel, const Position& at, Surroundings loops);

struct Request {
  StepId step;
  /// The pending node that stands for the element.
  NodeId node;
  Position at;
  /// The loops that the element would be computed in.
  Surroundings loops;

  /// Notes that the element is wanted from inside these loops too.
  void repeat_in(const Kernel& kernel, const Surroundings& other_loops);
  bool is_in_several_passes() const;
  /// How often one pass computes the element.
  std::int64_t evaluations(const Kernel& kernel) const;
  /// Whether the kernel's outer loops visit each element of such an array once, and in order.
  bool covers(const Kernel& kernel, const Shape& shape) const;
};

}  // namespace weft::lowering
