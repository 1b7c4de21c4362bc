// Which library routine multiplies matrices on the CPU. None is the fastest at every size.
// Internal.
#pragma once

#include <cstdint>

#include "weft/runtime/calls.h"

namespace weft::runtime {

/// A product takes the first route that applies. f64 has only the first two.
enum class ProductRoute : std::uint8_t {
  /// OpenBLAS's `syrk`, for a large a a^T. That is symmetric, so half of the work does.
  kGram,
  /// OpenBLAS's `gemm`, for f64, and for f32 that is too small to repay starting oneDNN. It also
  /// stands in for the routes below where oneDNN has no fast code, or the process is ending.
  kOpenblas,
  /// oneDNN's `sgemm` on copies of small squares of b, where the rows of b lie so that they would
  /// push each other out of the cache. Only with AVX2.
  kSgemmInPanels,
  /// oneDNN's `sgemm`, for one large product. It first copies the operands into an order that suits
  /// the cache, which takes time that only a large product repays.
  kSgemm,
  /// oneDNN's matmul primitive, for the rest: batches, thin products and middling sizes.
  kOnednnMatmul,
};

bool is_large_gram_matrix(const Matmul& matmul);
ProductRoute route_for(const Matmul& matmul);

}  // namespace weft::runtime
