// The two ways to compute a `dot`: as a multiplication and a sum, or on a matrix library, which
// takes only arrays that lie in memory as matrices.
#pragma once

#include <optional>

#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives/dot.h"
#include "weft/lowering/target.h"

namespace weft::lowering {

/// Whether it is of floats, and large along m, n and k together. With a vector among the three
/// arrays, memory is the limit, and fusion is worth more than a library.
bool is_large_matmul(const ir::DotRoles& dot, DType dtype);

/// For a large matmul on a CPU: whether Weft's own kernel (lowering/products.h) repays compiling
/// it.
bool is_faster_in_tiles(const ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs,
                        bool is_in_loop);

/// The expansion: `mul` and `reduce_sum`. A large matmul has its terms in the order
/// [batch, m, n, k]. Any other product reads its larger operand in memory order.
std::optional<ir::Vars> expand_dot(ir::Rewriter& rewriter, const ir::Op& op,
                                   const ir::Vars& inputs);

/// Adds a large matmul with the transpositions and conversions that the target's library needs.
ir::Var fit_dot_to_library(ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs,
                           const Target& target);

}  // namespace weft::lowering
