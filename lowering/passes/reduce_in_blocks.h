// A reduction in two stages, which keeps a CPU's long sums precise and a GPU's blocks busy.
#pragma once

#include <cstdint>
#include <functional>

#include "weft/ir/passes/rewriter.h"

namespace weft::lowering {

/// Reduces blocks of `length` elements along `axis`. `reduce` must add `reduction` of its argument,
/// and is applied to the blocks' results and to the elements that are left over.
ir::Var reduce_in_blocks(ir::Rewriter& rewriter, const ir::Op& reduction, ir::Var operand, int axis,
                         std::int64_t length, const std::function<ir::Var(ir::Var)>& reduce);

}  // namespace weft::lowering
