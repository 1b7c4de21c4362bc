// Which sums of products a CPU computes in tiles of registers. Passes and fusion must agree on it.
//
// Once a `dot` is expanded, it is a `mul` that broadcasts and a `reduce_sum` over one axis, just as
// if the user had written sum(a[:, None, :] * b, -1).
#pragma once

#include <optional>

#include "weft/ir/primitives/dot.h"

namespace weft::lowering {

using ProductSizes = ir::DotRoles::Sizes;

/// The sizes of a product of arrays of these shapes, summed over `axes`, if that is a batch of
/// matrix products. `n` belongs to the factor that has the result's last axis.
std::optional<ProductSizes> as_matrix_product(const Shape& a, const Shape& b, const Dims& axes);

/// Whether it is large enough to fill tiles, and has enough of them for threads to share.
bool suits_tiles(const ProductSizes& sizes);

}  // namespace weft::lowering
