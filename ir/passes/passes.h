// The four passes that every compile runs, each in a file of its name. They reach nested programs.
#pragma once

#include "weft/ir/program.h"

namespace weft::ir {

/// Replaces calls by their bodies, so that other passes and fusion see across them. That drops
/// custom derivative rules, so it must come after differentiation.
Program inline_calls(const Program& program);

/// Removes what no output or effect needs, including operands and results of control flow.
/// Transformations and other passes leave such code behind, and rely on this one to remove it.
Program eliminate_dead_code(const Program& program);

/// Merges equal equations and folds scalar constants, both of which tracing leaves many of. It also
/// removes operations on empty arrays, so that no kernel has to handle one.
Program simplify(const Program& program);

/// Leaves only scans without xs and ys: the body indexes the whole arrays instead. The compiler
/// then needs no code for rows besides that for gathers and scatters.
Program expand_scans(const Program& program);

}  // namespace weft::ir
