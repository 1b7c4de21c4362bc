// What operations cost, for passes that choose between computing a value again and keeping it.
#pragma once

#include "weft/ir/op.h"

namespace weft::ir {

/// A value that costs no more than this is quicker to compute again than to store and load.
inline constexpr int kMaxRecomputedCost = 4;

/// Roughly how many instructions an elementwise primitive takes: 1 for an addition. 0 for others.
int elementwise_cost(const Primitive& primitive);

}  // namespace weft::ir
