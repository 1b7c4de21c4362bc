// A scan over layers often takes each layer's cache as a row of xs, sets a few of its elements, and
// gives it back as a row of ys. That copies every row twice. With the stack of rows as a carry, the
// elements are set in place:
//
//   row' = scatter(row, new, at)   becomes   stack' = scatter(stack, new, step, at)
//                                            row' = stack'[step]
#pragma once

#include <cstdint>

#include "weft/ir/program.h"

namespace weft::ir {

/// A smaller row costs little to copy, and as one of the xs it leaves the trips independent.
inline constexpr std::int64_t kMinRowUpdatedInStack = 4096;

/// It must come before scans are expanded.
Program update_stacks(const Program& program);

}  // namespace weft::ir
