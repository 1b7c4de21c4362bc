// Arrays whose blocks lie in several processes. Internal.
#pragma once

#include <string>
#include <vector>

#include "weft/core/array.h"

namespace weft::detail {

/// The mesh of an array that is split across processes, or null for any other array.
const Mesh* mesh_across_processes(const Array& array);

/// What the process of each of the mesh's devices says. They all must call it. A long text is cut.
std::vector<std::string> texts_by_rank(const Mesh& mesh, std::string own);

}  // namespace weft::detail
