#include "weft/lowering/products.h"

#include <algorithm>
#include <utility>

#include "weft/lowering/thresholds.h"

namespace weft::lowering {

std::optional<ProductSizes> as_matrix_product(const Shape& a, const Shape& b, const Dims& axes) {
  const int rank = std::max(a.size(), b.size());
  const auto extent = [&](const Shape& shape, int axis) -> std::int64_t {
    const int own = axis - (rank - shape.size());
    return own < 0 ? 1 : shape[own];
  };
  ProductSizes sizes{1, 1, 1, 1};
  const std::int64_t* last = &sizes.batch;
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t in_a = extent(a, axis), in_b = extent(b, axis);
    if (in_a == 1 && in_b == 1) continue;
    if (ir::contains(axes, axis)) {
      if (in_a != in_b || sizes.k > 1) return std::nullopt;
      sizes.k = in_a;
      continue;
    }
    std::int64_t& role = in_a == in_b ? sizes.batch : in_b == 1 ? sizes.m : sizes.n;
    role *= std::max(in_a, in_b);
    last = &role;
  }
  if (last == &sizes.batch) return std::nullopt;
  if (last == &sizes.m) std::swap(sizes.m, sizes.n);
  return sizes;
}

bool suits_tiles(const ProductSizes& sizes) {
  const auto [batch, m, n, k] = sizes;
  if (k < kMinTiledTerms || std::max(m, n) < kMinProductSide ||
      m * n < ir::ceil_div(kMinLibraryMatmul, k)) {
    return false;
  }
  // Threads share out the results, and never one sum.
  if (m > 1) return k <= std::max(kMaxUnsharedTerms, batch * m * n / 4);
  return k >= kMinProductSide && k <= 8 * batch * n &&
         batch * n >= ir::ceil_div(kMinTiledMatrix, k);
}

}  // namespace weft::lowering
