// From a `pmap` with named axes to the one program that each of its devices runs.
#pragma once

#include "weft/ir/primitives.h"
#include "weft/ir/program.h"

namespace weft::ir {

/// Throws `Error` for a collective whose axis is unknown, for one that only some of its
/// participants might reach, and for an unmapped result of a `pmap` that differs between devices.
/// Calls must have been inlined.
void check_collectives(const Program& program);

/// The rows of all processes. `pmap.size` counts those of this one.
inline std::int64_t axis_size_of(const Pmap& pmap) {
  return pmap.devices.empty() ? pmap.size : std::ssize(pmap.devices);
}

/// The devices that each row of a `pmap` with this body needs: more than one if `pmap`s are
/// nested.
std::int64_t ranks_per_row(const Program& body);

/// The body of a `pmap`, with collectives that name ranks instead of axes. Nested `pmap`s are
/// flattened into it: the code around an inner one runs on all of its devices. Before a branch or
/// a trip that holds a collective, its participants compare their predicates.
Program device_program(const Op& pmap);

}  // namespace weft::ir
