// Random integers in a range that need not divide the range of a word. Internal.
#pragma once

#include "weft/core/array.h"

namespace weft::random {

/// Words below `span`, which is u32 or u64. A span of 0 stands for the whole range.
Array words_below(const Array& key, const Shape& shape, const Array& span);

}  // namespace weft::random
