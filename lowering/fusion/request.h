// A kernel's wish for one element of a variable, and what granting it by inlining would cost.
#pragma once

#include <cstdint>
#include <vector>

#include "weft/lowering/kernel/kernel.h"

namespace weft::lowering {

using StepId = int;

/// A loop around a value. Reductions reuse loops, so one loop may run in several passes.
struct Level {
  static constexpr ir::Var kOwnPass = -1, kSeveralPasses = -2;

  LoopId loop;
  /// The result of the reduction that runs the loop, or one of the above.
  ir::Var pass;

  friend bool operator==(const Level&, const Level&) = default;
};
/// From the outermost.
using Levels = std::vector<Level>;

/// The kernel's nest.
Levels own_loops(const Kernel& kernel);
/// Drops the inner loops that an element at this position would be hoisted out of.
Levels loops_that_matter(const Kernel& kernel, const Position& at, Levels loops);

struct Request {
  StepId step;
  /// The pending node that stands for the element.
  NodeId node;
  Position at;
  /// The loops that the element would be computed in.
  Levels loops;

  /// Notes that the element is wanted from inside these loops too.
  void repeat_in(const Kernel& kernel, const Levels& other_loops);
  bool is_in_several_passes() const;
  /// How often one pass computes the element.
  std::int64_t evaluations(const Kernel& kernel) const;
  /// Whether the kernel's outer loops visit each element of such an array once, and in order.
  bool covers(const Kernel& kernel, const Shape& shape) const;
};

}  // namespace weft::lowering
