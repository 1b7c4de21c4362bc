// Which reductions a kernel can take and still use many threads, where teams of them share each.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "weft/lowering/fusion/request.h"
#include "weft/lowering/target.h"

namespace weft::lowering {

/// How a long reduction divides a kernel's threads into teams, each of which folds one result.
struct Teams {
  /// There is a team for each trip of these loops.
  LoopSet rows;
  /// Whether neighbouring elements go into different results.
  bool folds_columns;

  friend bool operator==(const Teams&, const Teams&) = default;
};

/// Nothing, unless the equation is a reduction of more terms than one thread should fold.
std::optional<Teams> teams_of(const ir::Program& program, const ir::Equation& equation,
                              LoopSet rows);

/// Whether the kernel's work stays spread over many threads if it computes the reduction itself.
bool keeps_threads_busy(const ir::Program& program, const ir::Equation& reduction,
                        const Kernel& kernel, const Request& request);

/// Teams need two arrays of keys and one of positions, if the rows are long enough to be merged. A
/// lone thread needs two rows of each.
std::vector<ir::Type> sort_scratch(const ir::Type& keys, const Target& target);

}  // namespace weft::lowering
