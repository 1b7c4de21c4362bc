// A collective that only some devices reach would wait for ever. This finds out which values may
// differ between the devices of each axis, and refuses a collective under a condition that does.
#pragma once

#include "weft/ir/program.h"

namespace weft::ir {

/// Throws `Error` for a collective whose axis is unknown, for one that only some of its
/// participants might reach, and for an unmapped result of a `pmap` that differs between devices.
/// Calls must have been inlined.
void check_collectives(const Program& program);

}  // namespace weft::ir
