// In `next = x.at(i).set(v); old = x[j]` the update cannot overwrite x, which is still to be read.
// With the two in the other order it can.
#pragma once

#include "weft/ir/program.h"

namespace weft::ir {

/// Moves the reads of a buffer in front of its update.
Program order_reads_first(const Program& program);

}  // namespace weft::ir
