// Factorisations, solves and determinants on LAPACK. Internal.
#pragma once

#include <span>

#include "weft/ir/op.h"

namespace weft::runtime {

/// Computes an op for which `ir::is_elimination` holds.
void eliminate_on_lapack(const ir::Op& op, std::span<const ir::View> operands,
                         std::span<const ir::View> results);

}  // namespace weft::runtime
