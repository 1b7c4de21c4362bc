// Finds a loop whose rows meet only in sums that no trip looks at. The gradient of a batch of loops
// in a parameter that they share is one:
//
//   for (t...) { dy = ...; dk += sum(dy * y) }
//
// Each row can then add up a share of its own, and the shares are summed once, after the loop.
#pragma once

#include <optional>

#include "weft/base/lists.h"
#include "weft/ir/passes/cut.h"

namespace weft::lowering {

/// Flags the results that are such sums. Gives nothing if the cut rows meet in any other way. Scans
/// must have been expanded.
std::optional<detail::Mask> find_sums_over_rows(const ir::Op& loop, const ir::OpLabels& labels,
                                                const ir::Cut& cut);

}  // namespace weft::lowering
