// What fusion knows about the products that a CPU computes in tiles (lowering/products.h).
//
// Such a product is its kernel's only fold. The kernel may go on to compute with each result, as in
// gelu(x w + b), and it reads the factors through views and conversions. So a matrix of bf16 that
// is one layer of a stack is read where it lies.
#pragma once

#include "weft/ir/op.h"
#include "weft/lowering/fusion/request.h"

namespace weft::lowering {

/// Whether the kernel stores once for each element that it asks of a product of this shape, and its
/// innermost loop runs along the product's rows.
bool follows_product(const Kernel& host, const Request& request, const Shape& shape);

/// Whether a factor's elements would still lie at even strides if the op were inlined there.
bool keeps_strides(const ir::Op& op, const Kernel& host, const Position& at);

}  // namespace weft::lowering
