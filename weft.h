// Weft: composable transformations of C++ functions. This is the only header that programs need.
#pragma once

#include "weft/runtime/build_checks.h"

// <complex.h> and X11 define these ordinary words as macros.
#pragma push_macro("Bool")
#pragma push_macro("Complex")
#pragma push_macro("I")
#pragma push_macro("None")
#pragma push_macro("Status")
#undef Bool
#undef Complex
#undef I
#undef None
#undef Status

#include "weft/core/array.h"
#include "weft/core/bind.h"
#include "weft/core/ops/ops.h"
#include "weft/core/placement.h"
#include "weft/core/tree.h"
#include "weft/ir/factorisations.h"
#include "weft/ir/primitives.h"
#include "weft/ir/program.h"
#include "weft/ir/selection.h"
#include "weft/ir/solves.h"
#include "weft/ir/unwritten.h"
#include "weft/ir/wrappers.h"
#include "weft/library/io.h"
#include "weft/library/linalg.h"
#include "weft/library/mcmc.h"
#include "weft/library/nn.h"
#include "weft/library/optim.h"
#include "weft/library/random.h"
#include "weft/library/solvers.h"
#include "weft/runtime/device.h"
#include "weft/runtime/keep_loaded.h"
#include "weft/runtime/release_memory.h"
#include "weft/runtime/tsan_suppressions.h"
#include "weft/transforms/check_grads.h"
#include "weft/transforms/check_rules.h"
#include "weft/transforms/collectives.h"
#include "weft/transforms/control.h"
#include "weft/transforms/custom.h"
#include "weft/transforms/debug.h"
#include "weft/transforms/grad.h"
#include "weft/transforms/interpreter.h"
#include "weft/transforms/jit.h"
#include "weft/transforms/linear.h"
#include "weft/transforms/linear_solve.h"
#include "weft/transforms/make_ir.h"
#include "weft/transforms/pmap.h"
#include "weft/transforms/primitive.h"
#include "weft/transforms/rewrite.h"
#include "weft/transforms/shard_map.h"
#include "weft/transforms/vmap.h"

#pragma pop_macro("Bool")
#pragma pop_macro("Complex")
#pragma pop_macro("I")
#pragma pop_macro("None")
#pragma pop_macro("Status")
