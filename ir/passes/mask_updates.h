// `where(p, x.at(i).set(v), x)` needs both versions of x in memory, so it copies all of x to change
// one element. This pass makes it the update, and a second one that puts the old element back where
// p is false.
#pragma once

#include "weft/ir/program.h"

namespace weft::ir {

/// Turns a choice between two versions of a buffer into choices between the elements that differ.
Program mask_updates(const Program& program);

}  // namespace weft::ir
