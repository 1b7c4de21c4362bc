// StableHLO has only the commonest functions, and does not say what they give for complex numbers
// at the edges, nor in which precision halves are computed and summed.
#pragma once

#include "weft/ir/program.h"

namespace weft::lowering::stablehlo {

/// Writes functions of complex numbers in those of their parts, computes and reduces halves in f32
/// and bytes in i16, and puts formulas in place of the functions that are missing.
ir::Program expand_functions(const ir::Program& program);

}  // namespace weft::lowering::stablehlo
