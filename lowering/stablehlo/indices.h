// What happens to a window that sticks out is Weft's choice for each op. In StableHLO a gather
// always moves it inside, and a scatter may write the part of it that fits.
#pragma once

#include "weft/ir/program.h"

namespace weft::lowering::stablehlo {

/// Afterwards the indices of an op have one signed dtype, and each window lies inside its array.
/// Only a scatter of several windows still drops some, which then lie wholly outside. A scatter of
/// one window is a `scatter_set`. It must follow `simplify`, which removes windows that never fit.
ir::Program bound_indices(const ir::Program& program);

/// The dtype for positions up to this one.
inline DType index_dtype_for(std::int64_t extent) { return extent < INT32_MAX ? i32 : i64; }

}  // namespace weft::lowering::stablehlo
