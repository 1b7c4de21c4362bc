// What processors before x86-64-v3 have no instruction for. LLVM would call libm for each lane, and
// exported code has no libm. Only value.cc uses these, where the target asks for them.
#pragma once

#include "weft/lowering/mlir/builder.h"

namespace weft::lowering::emulated {

/// Correctly rounded, unless in f64 the result or the low bits of `a` or of the product underflow.
Value fma(Value a, Value b, Value c);

Value floor(Value x);
Value ceil(Value x);
Value trunc(Value x);
Value round_even(Value x);

Value f16_to_f32(Value x);
Value f32_to_f16(Value x);

}  // namespace weft::lowering::emulated
