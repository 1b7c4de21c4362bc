// From a `pmap` with named axes to the one program that each of its devices runs.
#pragma once

#include "weft/ir/program.h"

namespace weft::lowering {

/// Throws `Error` for a collective whose axis is unknown, for one that only some of its
/// participants might reach, and for an unmapped result of a `pmap` that differs between devices.
/// Calls must have been inlined.
void check_collectives(const ir::Program& program);

/// The devices that each row of a `pmap` with this body needs: more than one if `pmap`s are
/// nested.
std::int64_t ranks_per_row(const ir::Program& body);

/// The body of a `pmap`, with collectives that name ranks instead of axes. Nested `pmap`s are
/// flattened into it: the code around an inner one runs on all of its devices.
ir::Program device_program(const ir::Op& pmap);

}  // namespace weft::lowering
