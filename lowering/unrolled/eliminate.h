// `cholesky`, `lu` and the solves, with a node for each step. They follow the reference, which is
// ir/primitives/elimination.cc, also for matrices that are singular or not finite.
#pragma once

#include <span>
#include <vector>

#include "weft/lowering/unrolled/elements.h"

namespace weft::lowering::unrolled {

bool is_factorisation_or_solve(const ir::Op& op);

/// The results of such an op, which have these types.
Operands eliminate(Graph& graph, const ir::Op& op, const Operands& operands,
                   std::span<const ir::Type> types);

}  // namespace weft::lowering::unrolled
