// Reverse mode makes two scans, of which the first saves rows for the second: its *tape*. It saves
// whatever the derivative multiplies by, and for a long loop that is bound by memory. Saving fewer
// rows and computing the others from them is quicker:
//
//   forward:   save sigmoid(z), its slope and 2 z       forward:   save z
//   backward:  load all three                           backward:  load z, and compute all three
#pragma once

#include "weft/ir/program.h"

namespace weft::lowering {

/// Scans must still have their xs and ys.
ir::Program shorten_tapes(const ir::Program& program);

}  // namespace weft::lowering
