// The update of one element by a scatter, while other threads may be updating it too.
#pragma once

#include "weft/ir/op.h"
#include "weft/lowering/mlir/builder.h"

namespace weft::lowering {

/// base[offset] = combiner(base[offset], update), for a dtype of 32 or 64 bits.
void emit_atomic_update(const ir::Primitive& combiner, Pointer base, Value offset, Value update);

}  // namespace weft::lowering
