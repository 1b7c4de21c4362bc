#include "weft/runtime/cpu/product_route.h"

#include <algorithm>

#include "weft/runtime/cpu/blas.h"
#include "weft/runtime/cpu/onednn.h"

namespace weft::runtime {
namespace {

using enum ProductRoute;

/// The primitive reads a b that is stored by rows where it lies, which is slow once the matrices
/// outgrow the cache. `sgemm` is then faster, if enough rows of a share the cost of its copies.
ProductRoute route_with_avx512(const Gemm& gemm) {
  constexpr std::int64_t kCachedElements = 1 << 19, kMinRows = 128;
  const bool outgrows_cache = std::int64_t{std::max(gemm.m, gemm.k)} * gemm.n >= kCachedElements;
  return !gemm.b.is_transposed && outgrows_cache && gemm.m >= kMinRows ? kSgemm : kOnednnMatmul;
}

/// Here `sgemm` has the better inner loops, but it copies the operands only for a large result.
/// Otherwise it walks down the columns of b, at half the speed if the rows are a multiple of 2 KiB
/// apart, because they then all compete for a few sets of the cache.
ProductRoute route_with_avx2(const Gemm& gemm) {
  constexpr std::int64_t kMinProduct = 1 << 24, kMinCopiedExtent = 640, kCompetingStride = 512;
  if (std::int64_t{gemm.m} * gemm.n * gemm.k < kMinProduct) return kOnednnMatmul;
  if (std::min(gemm.m, gemm.n) >= kMinCopiedExtent) return kSgemm;
  if (gemm.a.is_transposed) return kOnednnMatmul;
  const bool rows_compete = !gemm.b.is_transposed && gemm.b.leading_stride % kCompetingStride == 0;
  return rows_compete ? kSgemmInPanels : kSgemm;
}

}  // namespace

bool is_large_gram_matrix(const Matmul& matmul) {
  // With less, the blocks on the diagonal and the mirroring eat up the gain.
  constexpr std::int64_t kMinRows = 128, kMinTerms = 256;
  const bool b_is_a_transposed = matmul.is_with_itself && matmul.m == matmul.n &&
                                 matmul.a.row == matmul.b.column && matmul.a.column == matmul.b.row;
  return b_is_a_transposed && matmul.batch == 1 && matmul.m >= kMinRows && matmul.k >= kMinTerms;
}

ProductRoute route_for(const Matmul& matmul) {
  constexpr std::int64_t kMinOnednnProduct = 1 << 19, kMinSgemmExtent = 32;
  if (is_large_gram_matrix(matmul)) return kGram;
  if (matmul.dtype == f64 || matmul.batch * matmul.m * matmul.n * matmul.k < kMinOnednnProduct) {
    return kOpenblas;
  }
  if (matmul.batch > 1 || std::min({matmul.m, matmul.n, matmul.k}) < kMinSgemmExtent) {
    return kOnednnMatmul;
  }
  const dnnl::cpu_isa isa = onednn_instructions();
  if (isa >= dnnl::cpu_isa::avx512_core) return route_with_avx512(Gemm::of(matmul));
  return isa >= dnnl::cpu_isa::avx2 ? route_with_avx2(Gemm::of(matmul)) : kOnednnMatmul;
}

}  // namespace weft::runtime
