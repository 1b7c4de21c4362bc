// Large matrix products, on cuBLAS. Internal.
#pragma once

#include "weft/runtime/calls.h"
#include "weft/runtime/context.h"

namespace weft::runtime::cuda {

/// Must come before a product on that GPU, and not between its collectives.
void start_blas(int gpu);

/// f32 products have the context's precision, and f16 and bf16 ones accumulate in f32.
HostFunction prepare_matmul(const Matmul& matmul);

}  // namespace weft::runtime::cuda
