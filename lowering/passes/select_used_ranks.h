// A program that sorts and then uses only a part of each row needs only that part of the order:
//
//   sort(x)[n / 2]   is   x[argsort(x)][n / 2],   and becomes   x[pad(argselect(x))][n / 2]
//
// The padding stands for the positions that nothing reads, and fusion drops it.
#pragma once

#include "weft/ir/program.h"

namespace weft::lowering {

/// Replaces each `argsort` whose rows are used only in part by a padded `argselect`.
ir::Program select_used_ranks(const ir::Program& program);

}  // namespace weft::lowering
