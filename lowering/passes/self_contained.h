// An exported function has no runtime to call. The target's expansions and sorting kernels replace
// most calls, and this pass sees to the others:
//
//   array                     An input, which the object fills from a table
//   check                     A check of one bool, whose message has its line and no values
//   custom_linear             Zeros, and a check that the tangents are zeros
//   scatter_mul, if complex   A loop over the windows
//   callback, pmap and so on  An error that names the user's line
#pragma once

#include <vector>

#include "weft/ir/passes/rewriter.h"
#include "weft/ir/program.h"

namespace weft::lowering {

struct SelfContained {
  /// It takes `arrays` before its own inputs.
  ir::Program program;
  std::vector<ir::HostArray> arrays;
};

/// The program must hold no calls.
SelfContained self_contained(const ir::Program& program);

/// What takes the place of a `custom_linear`, of which it is known only that it keeps zeros.
ir::Vars zeros_for_zeros(ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs);

}  // namespace weft::lowering
