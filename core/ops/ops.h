// NumPy's surface: all operations on arrays, composed from the primitives of ir/primitives.h.
#pragma once

#include "weft/core/ops/creation.h"
#include "weft/core/ops/elementwise.h"
#include "weft/core/ops/index.h"
#include "weft/core/ops/options.h"
#include "weft/core/ops/order.h"
#include "weft/core/ops/products.h"
#include "weft/core/ops/reduce.h"
#include "weft/core/ops/shape.h"
#include "weft/core/ops/trees.h"
