// Which sums of a CPU's kernel are long enough to drift, and how their totals are laid out.
#pragma once

#include <cstdint>
#include <optional>

#include "weft/lowering/schedule/schedule.h"

namespace weft::lowering {

/// Whether one chunk of an accumulating root has so many terms that its sums must be settled.
bool must_settle(const Kernel& kernel, const Schedule& schedule, const Root& root);

/// The loop in which a fold is settled, and after how many of its trips.
struct Settling {
  LoopId loop;
  std::int64_t period;
};
/// Nothing for a short one. The lanes share the terms of `shared_loop`, which may be `kNoLoop`.
std::optional<Settling> settling_of(const Kernel& kernel, const Schedule& schedule,
                                    const Node& fold, LoopId shared_loop);

/// The running sums that advance together along the ordered loop.
struct RunningRow {
  RunningRow(const Kernel& kernel, const Schedule& schedule, const Root& root);

  /// The lanes that each sum has, which are several if the vector loop is further out.
  int width = 1;
  /// The parts of the root's offset that come from the loops outside the ordered one, and inside
  /// it.
  Affine outer_offset, inner_offset;
};

}  // namespace weft::lowering
