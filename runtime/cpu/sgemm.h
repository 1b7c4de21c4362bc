// f32 products on oneDNN's `sgemm`, for the shapes where that beats its matmul primitive. Internal.
#pragma once

#include <optional>

#include "weft/runtime/context.h"
#include "weft/runtime/cpu/blas.h"

namespace weft::runtime {

void multiply_on_onednn(const Gemm& gemm, const float* a, const float* b, float* c);

/// Empty where the primitive is at least as fast.
std::optional<HostFunction> prepare_sgemm(const Gemm& gemm);

}  // namespace weft::runtime
