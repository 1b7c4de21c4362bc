// Making two values alike where trips or branches meet. Internal.
//
// An interpreter's own values are joined by its `join`, after a constant among them is lifted.
// State is promoted, as a loop's carry is.
#pragma once

#include <cstdint>

#include "weft/transforms/extend/bodies.h"

namespace weft::detail {

/// Lifts the constants whose counterparts are none. `values` may be the longer.
Values lifted_like(const Hooks& hooks, Values values, const Values& others);

/// Each value, in the least structure that also holds the other. `is_state` flags the trees of
/// state. `others` may be the longer, and its leaves are good only for their types. Both have their
/// constants in the same places.
Values joined_with(const Hooks& hooks, Values values, const Values& others, const Mask& is_state);

/// Whether joining is needless: they are alike, and state is as weak in both.
bool are_settled(const Values& values, const Values& others, const Mask& is_state);

/// Throws the error for the first pair that has not settled. `what` begins the sentence.
[[noreturn]] void fail_to_settle(const Hooks& hooks, const char* what, const Values& values,
                                 const Values& others, const Mask& is_state);

/// Throws if so many rounds show that the joins never end.
void check_rounds(const Hooks& hooks, std::int64_t rounds, const Values& values);

}  // namespace weft::detail
