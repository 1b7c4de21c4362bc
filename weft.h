// Weft: composable transformations of C++ functions. This is the only header that programs need.
#pragma once

#include "weft/core/array.h"
#include "weft/core/interpreter.h"
#include "weft/core/ops/ops.h"
#include "weft/core/placement.h"
#include "weft/core/tree.h"
#include "weft/ir/primitives.h"
#include "weft/ir/program.h"
#include "weft/library/io.h"
#include "weft/library/nn.h"
#include "weft/library/optim.h"
#include "weft/library/random.h"
#include "weft/runtime/device.h"
#include "weft/transforms/check_grads.h"
#include "weft/transforms/grad.h"
#include "weft/transforms/linear.h"
#include "weft/transforms/vmap.h"
