// Under `jit` even `arange(n)` is a tracer, although its value is settled. Internal.
#pragma once

#include <optional>

#include "weft/core/array.h"
#include "weft/ir/op.h"

namespace weft::detail {

/// Whether the op does the same outside all transformations, and may do so early.
bool can_run_alone(const ir::Op& op);

/// An array that is no tracer and has the same elements, if those depend on no argument of a
/// transformation. They are computed now.
std::optional<Array> constant_value(const Array& array);

}  // namespace weft::detail
