// NumPy's archive: a zip file in which the array "w" is the member "w.npy". Internal.
#pragma once

#include <string>
#include <vector>

#include "weft/core/array.h"
#include "weft/library/io/path.h"

namespace weft::io {

/// The names must differ.
void write_npz(const Path& path, const std::vector<std::string>& names,
               const std::vector<Array>& arrays, bool is_compressed);

}  // namespace weft::io
