// The normal distribution far from its centre, where its probabilities underflow. Internal.
#pragma once

#include "weft/core/array.h"

namespace weft::random {

/// Where the right tail begins.
inline constexpr double kNormalTail = 3;

/// The number that a `fraction` of the normal distribution between `low` and `high` lies below.
/// `low` must be in the right tail, and all three f32 or all f64.
Array normal_tail_quantile(const Array& fraction, const Array& low, const Array& high);

}  // namespace weft::random
