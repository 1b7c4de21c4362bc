// Which sums of products a CPU computes in tiles of registers. Passes and fusion must agree on it.
//
// Once a `dot` is expanded, it is a `mul` that broadcasts and a `reduce_sum` over one axis, just as
// if the user had written sum(a[:, None, :] * b, -1).
#pragma once

#include <optional>
#include <vector>

#include "weft/ir/primitives/dot.h"
#include "weft/ir/program.h"

namespace weft::lowering {

using ProductSizes = ir::DotRoles::Sizes;

/// The sizes of a product of arrays of these shapes, summed over `axes`, if that is a batch of
/// matrix products. `n` belongs to the factor that has the result's last axis.
std::optional<ProductSizes> as_matrix_product(const Shape& a, const Shape& b, const Dims& axes);

/// Whether it is large enough to fill tiles, and has enough of them for threads to share.
bool suits_tiles(const ProductSizes& sizes);

/// By variable: whether it is the result of a product that is computed in tiles.
std::vector<bool> find_tiled_products(const ir::Program& program);

/// Whether only summed axes lie behind the first one, so that the terms are neighbours.
bool sums_along_rows(const Shape& terms, const Dims& axes);
/// Whether it gathers a single window, as x[i] does for a number i.
bool is_dynamic_slice(const ir::Program& program, const ir::Equation& equation);

}  // namespace weft::lowering
