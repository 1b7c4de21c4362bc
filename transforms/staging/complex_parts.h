// Lists of arrays with two real ones in place of each complex one, so that an algorithm for real
// numbers serves both: {x, z} is {x, real(z), imag(z)}. Internal.
#pragma once

#include <span>
#include <vector>

#include "weft/base/lists.h"
#include "weft/core/trace/trace.h"

namespace weft::detail {

/// Which of them are complex.
Mask complex_flags(std::span<const ir::Type> types);

std::vector<ir::Type> types_of_parts(std::span<const ir::Type> types);
Arrays split_into_parts(std::span<const Array> arrays);
/// The inverse. It takes as many parts as the flags need.
Arrays joined_from_parts(std::span<const Array> parts, const Mask& is_complex);

/// `f` from the parts of its arguments to those of its results.
FlatFunction on_parts(FlatFunction f, Mask is_complex);

}  // namespace weft::detail
