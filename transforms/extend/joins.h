// Making two values alike where trips or branches meet. Internal.
//
// An interpreter's own values are joined by its `join`, after a constant among them is lifted.
// State is promoted, as a loop's carry is.
#pragma once

#include <cstdint>

#include "weft/transforms/extend/bodies.h"

namespace weft::detail {

/// How many rounds of joins may pass before they count as endless. A change may have to go through
/// all the values, one in each round.
inline std::int64_t max_rounds(const Values& values) { return 100 + std::ssize(values); }

/// Each value, in the least structure that also holds the other. `is_state` flags the trees of
/// state. `others` may be the longer, and its leaves are good only for their types.
Values joined_with(const Hooks& hooks, Values values, const Values& others, const Mask& is_state);

/// Whether joining is needless: they are alike, and state is as weak in both.
bool are_settled(const Values& values, const Values& others, const Mask& is_state);

/// Throws the error for the first pair that has not settled. `what` begins the sentence.
[[noreturn]] void fail_to_settle(const Hooks& hooks, const char* what, const Values& values,
                                 const Values& others, const Mask& is_state);

}  // namespace weft::detail
