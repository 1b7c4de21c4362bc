// Points in space have an axis of two or three, which a kernel would loop over and a sum would end.
// With a variable each for x, y and z, all the work on a pair of points is elementwise, and so
// fuses into one kernel that keeps it in registers.
#pragma once

#include "weft/ir/program.h"

namespace weft::lowering {

/// The same function, with the shortest axis of its widest value unrolled if that is short enough.
ir::Program by_components(const ir::Program& block);

}  // namespace weft::lowering
