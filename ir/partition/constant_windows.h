// `x.at(slice(1, -1)).add(y)` is a scatter, and its gradient is a gather. Their indices could be
// anything, so every device would need all of `y`. If the indices are constants or evenly spaced,
// this pass writes a pad or a slice instead, and then only halos travel. Internal.
#pragma once

#include "weft/ir/program.h"

namespace weft::ir::partition {

/// Scalar constants must have been folded.
Program constant_windows_as_views(const Program& program);

}  // namespace weft::ir::partition
