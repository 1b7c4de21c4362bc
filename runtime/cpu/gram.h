// The product of a matrix with its own transpose, on OpenBLAS. Internal.
#pragma once

#include "weft/runtime/calls.h"
#include "weft/runtime/context.h"

namespace weft::runtime {

/// a a^T is symmetric, so one triangle is computed and then mirrored.
HostFunction prepare_gram_matrix(const Matmul& matmul);

}  // namespace weft::runtime
