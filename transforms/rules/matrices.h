// Steps on batches of matrices that `linalg` and its derivative rules share. Internal.
#pragma once

#include "weft/core/array.h"

namespace weft::detail {

/// Each matrix transposed.
Array transposed(const Array& matrices);
/// The x with a x = b, by LU. The batch of `a` must broadcast to that of `b`.
Array solve_by_lu(const Array& a, const Array& b);
Array inverse(const Array& a);

}  // namespace weft::detail
