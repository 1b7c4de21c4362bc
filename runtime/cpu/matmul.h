// Large matrix products, on the library routine that product_route.h picks. Internal.
#pragma once

#include "weft/runtime/calls.h"
#include "weft/runtime/context.h"

namespace weft::runtime {

HostFunction prepare_matmul(const Matmul& matmul);

}  // namespace weft::runtime
