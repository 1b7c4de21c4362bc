// What exported code asks of the processor itself, having no runtime to do it.
#pragma once

#include "weft/ir/eval/subnormals.h"
#include "weft/lowering/mlir/builder.h"

namespace weft::lowering {

/// `body` runs with rounding to the nearest and no traps. Then the caller gets its own mode and
/// flags back. LLVM may move arithmetic across the switch, so `body` should leave it to a call.
void in_float_mode(Builder& builder, ir::Subnormals subnormals, const Builder::Body& body);

/// An i32 that is 1 if the processor has all the features of the target, and else 0. Finding out
/// needs none of them.
Value processor_suits_target(Builder& builder);

}  // namespace weft::lowering
