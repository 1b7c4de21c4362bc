// Which of a block's values each loop over its columns computes, and which it keeps for a later
// one.
#pragma once

#include <vector>

#include "weft/lowering/tiling/parts.h"

namespace weft::lowering {

struct Phase {
  /// The equations without columns that can run before the loop, by their numbers.
  std::vector<int> before;
  /// The loop's results: folds over the columns, outputs that have columns, and costly values that
  /// a later loop reads.
  ir::Vars folds, outputs, kept;
};

/// Each value comes as early as it can. The last phase has no results, and so no loop.
std::vector<Phase> plan_phases(const LabelledProgram& block, std::int64_t columns);

}  // namespace weft::lowering
