#pragma once

#include "weft/ir/program.h"

namespace weft::lowering {

/// Turns the determinants and cofactors of matrices of up to 3 x 3 into elementwise arithmetic,
/// which fuses and needs no call on the host.
ir::Program expand_determinants(const ir::Program& program);

}  // namespace weft::lowering
