// In `(before, u) = (u, 2 * u - before + ...)`, updating each carry in place would copy all of `u`
// at every trip. But the new `before` can stay where `u` is, and the new `u` can overwrite the old
// `before`. The two buffers then trade names after each trip, and nothing is copied.
#pragma once

#include <vector>

#include "weft/lowering/plan/plan.h"

namespace weft::lowering {

/// The `Loop::rings` for a body whose memory has been planned.
std::vector<std::vector<int>> find_carry_rings(const Plan& body);

/// Whether the body may write the next value of `carry` over the current one of `other`.
bool can_write_over(const Plan& body, int carry, int other);

}  // namespace weft::lowering
