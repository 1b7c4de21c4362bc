// Tracing the branches of a `cond` so that their results agree in type. Internal.
#pragma once

#include <span>

#include "weft/core/bind.h"

namespace weft::detail {

/// Traces all branches, and binds the op that runs the one at `index`, which is an i32 scalar.
Arrays traced_cond(const Array& index, std::span<const FlatFunction> branches,
                   std::span<const Array> operands);

}  // namespace weft::detail
