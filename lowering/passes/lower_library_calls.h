// Products, convolutions and factorisations are calls on a library by default. Many also have an
// *expansion*, which does the same work in Weft's own primitives. That fuses with its neighbours,
// stays on the device, and needs nothing to be linked, but it takes time to compile.
#pragma once

#include <optional>

#include "weft/ir/passes/rewriter.h"
#include "weft/lowering/target.h"

namespace weft::lowering {

/// Replaces a library call by its expansion where that is faster on the target, or the target has
/// no libraries. The products that remain are arranged for `runtime::as_matmul`. It must follow
/// `expand_scans`.
ir::Program lower_library_calls(ir::Program program, const Target& target);

/// The same choice for factorisations that take or give complex numbers. Their expansions are
/// written in those, so this comes before `split_complex`.
ir::Program expand_complex_factorisations(ir::Program program, const Target& target);

/// Adds the expansion of one op, or gives nothing if it has none.
std::optional<ir::Vars> expand_library_call(ir::Rewriter& rewriter, const ir::Op& op,
                                            const ir::Vars& inputs);

}  // namespace weft::lowering
