// A scatter adds its updates to the array one after the other, so where many go to one element,
// their sum would drift or stall in the array's own dtype.
#pragma once

#include "weft/ir/passes/rewriter.h"
#include "weft/lowering/target.h"

namespace weft::lowering {

/// Whether the op is a scatter that rounds at every update.
bool is_accumulating_scatter(const ir::Op& op);

/// Adds such a scatter, with the whole array converted to `wide` and back.
ir::Var scatter_into_wider_copy(ir::Rewriter& rewriter, const ir::Op& op, ir::Vars inputs,
                                DType wide);
/// Likewise, except that a few updates of a large array are combined among themselves in `wide`,
/// and then applied in place.
ir::Var scatter_wider(ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs, DType wide);

/// Makes f32 scatters of many windows accumulate in f64. One for which that is costly first counts
/// how many of its windows collide, and stays in f32 if they are few.
ir::Program widen_scatters(const ir::Program& program, const Target& target);

}  // namespace weft::lowering
