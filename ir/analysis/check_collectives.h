// A collective that only some devices reach would wait for ever. This refuses one under a condition
// that may differ between the devices of its axis (variation.h).
#pragma once

#include "weft/ir/program.h"

namespace weft::ir {

/// Throws `Error` for a collective whose axis is unknown, for one that only some of its
/// participants might reach, and for an unmapped result of a `pmap` that differs between devices.
/// Calls must have been inlined.
void check_collectives(const Program& program);

}  // namespace weft::ir
