// Large matrix products, on oneDNN (f32) and OpenBLAS (f64). Internal.
#pragma once

#include "weft/runtime/calls.h"
#include "weft/runtime/context.h"

namespace weft::runtime {

HostFunction prepare_matmul(const Matmul& matmul);
/// The same for a product whose two operands are one array, which may need only half of the work.
HostFunction prepare_matmul_with_itself(const Matmul& matmul);

}  // namespace weft::runtime
