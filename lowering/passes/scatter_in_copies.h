// Many narrow updates of a small array, as in a histogram or where particles deposit their charge,
// may collide anywhere, so threads cannot share the array. They each get a copy of it instead:
//
//   y.at(i).add(v)     becomes     y + y0.at(i0).add(v0) + y1.at(i1).add(v1) + ...
//
// Shapes alone decide the number of copies, so the number of threads does not change the result.
#pragma once

#include "weft/ir/program.h"

namespace weft::lowering {

/// It follows `widen_scatters`, so that the copies are added in the wider dtype too.
ir::Program scatter_in_copies(const ir::Program& program);

}  // namespace weft::lowering
