// f32 products on oneDNN's `sgemm`. product_route.h says when they are used. Internal.
#pragma once

#include "weft/runtime/context.h"
#include "weft/runtime/cpu/blas.h"

namespace weft::runtime {

HostFunction prepare_sgemm(const Gemm& gemm);
/// Copies one square of b at a time, and multiplies by that. Both operands are stored by rows.
HostFunction prepare_sgemm_in_panels(const Gemm& gemm);

}  // namespace weft::runtime
