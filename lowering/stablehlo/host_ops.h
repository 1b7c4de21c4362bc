// A module of StableHLO runs on one device, and can call neither LAPACK nor the user's C++.
#pragma once

#include "weft/ir/program.h"
#include "weft/lowering/target.h"

namespace weft::lowering::stablehlo {

/// Expands the factorisations, and throws `Error` for callbacks and for several devices. If the
/// target has libraries, the FFTs, `cholesky` and `triangular_solve` stay, since StableHLO has
/// them.
ir::Program replace_host_ops(const ir::Program& program, const Target& target);

}  // namespace weft::lowering::stablehlo
