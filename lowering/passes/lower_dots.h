// The two ways to compute a `dot`: as a multiplication and a sum, which a CPU does in tiles if it
// is large, or on a matrix library, which takes only arrays that lie in memory as matrices.
#pragma once

#include <cstdint>
#include <optional>

#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives/dot.h"
#include "weft/lowering/target.h"

namespace weft::lowering {

/// Whether it is of floats, and large along m, n and k together. With a vector among the three
/// arrays, memory is the limit, and fusion is worth more than a library.
bool is_large_matmul(const ir::DotRoles& dot, DType dtype);

/// The expansion: `mul` and `reduce_sum`. A large matmul has its terms in the order
/// [batch, m, n, k]. Any other product reads its larger operand in memory order.
std::optional<ir::Vars> expand_dot(ir::Rewriter& rewriter, const ir::Op& op,
                                   const ir::Vars& inputs);

/// What is compiled along with a product.
enum class Company : std::uint8_t { kNone, kOtherWork, kLoop };

/// The expansion of a large matmul on a CPU, if tiles (lowering/products.h) repay compiling them.
/// A library is nearly as fast only in f32, with no short side and with nothing to fuse.
std::optional<ir::Vars> expand_dot_for_tiles(ir::Rewriter& rewriter, const ir::Op& op,
                                             const ir::Vars& inputs, Company company);

/// Adds a large matmul with the transpositions and conversions that the target's library needs.
/// On a GPU, factors that are converted from halves give a `wide_dot`.
ir::Var fit_dot_to_library(ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs,
                           const Target& target);

}  // namespace weft::lowering
