// `argsort` and `argselect` on the host. Internal.
#pragma once

#include "weft/ir/selection.h"

namespace weft::runtime {

/// Writes that part of the i32 order of each row of `elements` to `positions`.
void argselect(const ir::Selection& selection, const ir::View& elements, const ir::View& positions);

}  // namespace weft::runtime
