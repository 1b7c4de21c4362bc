// cuBLAS multiplies bf16 matrices only from sm_80 on.
#pragma once

#include "weft/ir/program.h"

namespace weft::lowering {

/// Computes products and convolutions of bf16 in f32, and rounds their results.
ir::Program widen_bf16_products(const ir::Program& program);

}  // namespace weft::lowering
