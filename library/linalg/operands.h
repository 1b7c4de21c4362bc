// How the functions of `linalg` check and convert their operands. Internal.
#pragma once

#include <functional>

#include "weft/core/array.h"

namespace weft::detail {

/// Matrices in a dtype that the primitives take. These throw for any other shape.
Array as_matrices(const Array& a);
Array as_square_matrices(const Array& a);

using SystemSolver = std::function<Array(const Array& a, const Array& b)>;

/// Gives `solver` a system in one such dtype, in which `b` has matrices and the whole batch.
Array solve_with(const SystemSolver& solver, const Operand& a, const Operand& b,
                 bool b_holds_vectors);

void check_square(const Array& a);

}  // namespace weft::detail
