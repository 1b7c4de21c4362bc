// The gradient of `min(distances, axis)` is spread over all the pairs by the mask `distances ==
// min`, and is then summed again. All but one term in each row are 0, so only that one is computed:
//
//   sum(mask * differences, rows)    becomes    scatter_add(differences[rows, nearest], nearest)
//
// That holds if no row has a tie and no 0 meets an infinity or a NaN. Both are checked at run time
// (bounds.h), and if either fails the program does what it did before.
#pragma once

#include "weft/ir/program.h"

namespace weft::lowering {

ir::Program follow_extremes(const ir::Program& program);

}  // namespace weft::lowering
