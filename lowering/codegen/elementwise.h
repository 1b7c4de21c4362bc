// The code of each elementwise primitive. The same code serves scalars, CPU vectors and GPU
// threads.
#pragma once

#include <span>

#include "weft/ir/op.h"
#include "weft/lowering/mlir/builder.h"

namespace weft::lowering {

/// Applies an op of the elementwise family. Operands may mix scalars and vectors of one length.
Value emit_elementwise(const ir::Op& op, std::span<const Value> operands);
/// The same by a shorter formula, for an op that lowering/fusion/rough_values.h has chosen.
Value emit_roughly(const ir::Op& op, std::span<const Value> operands);

bool has_elementwise_rule(const ir::Primitive& primitive);

}  // namespace weft::lowering
