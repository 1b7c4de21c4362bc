// Recognises the `while` that `vmap` makes when rows end after different numbers of trips.
#pragma once

#include "weft/ir/program.h"

namespace weft::ir {

/// Whether the loop goes on while any element of a carry `active` is true, and a trip leaves every
/// carry as it was in the rows where that is false. Some of the rows then end with the same values
/// whether or not they wait for the others.
bool leaves_idle_rows_alone(const Op& while_loop);

}  // namespace weft::ir
