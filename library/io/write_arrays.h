// Writing a header and then arrays, whose blocks may lie in several processes. Internal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "weft/core/array.h"

namespace weft::io {

/// Replaces the file atomically. The elements are in row-major order, little-endian. If an array is
/// split across processes they all must call this, and they all throw if one fails.
void write_arrays(const std::string& path, std::string_view header,
                  const std::vector<Array>& arrays);

}  // namespace weft::io
