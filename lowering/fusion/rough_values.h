// A value that ends up in f16 or bf16 loses its last 13 bits or more, so a formula on a GPU's
// estimates serves as well as the long one:
//
//   e = exp(x)                rough: it is only summed, divided and rounded
//   p = e / sum(e)            rough
//   y = convert[bf16](p)
//
// Were `p` also compared or returned, both would be computed in full. The choice is by variable,
// so a value has the same bits in every kernel that computes it.
#pragma once

#include <vector>

#include "weft/ir/program.h"

namespace weft::lowering {

/// By variable: whether `emit_roughly` may compute it.
std::vector<bool> find_rough_values(const ir::Program& program);

}  // namespace weft::lowering
