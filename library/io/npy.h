// NumPy's format: a magic string, a version, the header's length, the header, then the elements.
// The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
// Internal.
#pragma once

#include <string>

#include "weft/core/array.h"
#include "weft/library/io/input.h"

namespace weft::io {

Array read_npy(Input& file);

/// All that precedes the elements, in version 1.
std::string npy_preamble(const ir::Type& type);

}  // namespace weft::io
