// The compiler and the runtime know only ranks, and one device at a time. This turns a `pmap` with
// named axes into the one program that each of its devices runs.
#pragma once

#include "weft/ir/mesh.h"
#include "weft/ir/primitives.h"
#include "weft/ir/program.h"

namespace weft::ir {

/// The devices that each row of a `pmap` with this body needs: more than one if `pmap`s are
/// nested.
std::int64_t ranks_per_row(const Program& body);

/// The body of a `pmap`, with collectives that name ranks instead of axes. Nested `pmap`s are
/// flattened into it: the code around an inner one runs on all of its devices. Before a branch or
/// a trip that holds a collective, its participants compare their predicates.
Program device_program(const Op& pmap);
/// The same for the body that each device of a mesh runs.
Program device_program(const Program& body, const std::vector<MeshAxis>& mesh);

}  // namespace weft::ir
