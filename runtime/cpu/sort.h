// `argsort` on the host. Internal.
#pragma once

#include "weft/ir/primitives.h"

namespace weft::runtime {

/// Writes the i32 order of each row of `elements` to `positions`.
void argsort(const ir::Sort& sort, const ir::View& elements, const ir::View& positions);

}  // namespace weft::runtime
