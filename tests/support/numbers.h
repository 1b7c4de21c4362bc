// Short spellings for the numbers in tests.
#pragma once

#include <limits>
#include <vector>

#include "weft/weft.h"

namespace weft::testing {

inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInf = std::numeric_limits<double>::infinity();

/// An f32 vector.
inline Array floats(const std::vector<double>& values) { return array(values, f32); }
/// A bool vector, from zeros and ones.
inline Array bools(const std::vector<int>& values) { return array(values, bool_); }

}  // namespace weft::testing
