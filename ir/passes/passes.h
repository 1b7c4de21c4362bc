// Passes that know no target, each in a file of its name. All reach nested programs.
#pragma once

#include "weft/ir/program.h"

namespace weft::ir {

/// Replaces calls by their bodies, which also drops custom derivative rules.
Program inline_calls(const Program& program);

/// Removes what no output or effect needs, including operands and results of control flow.
Program eliminate_dead_code(const Program& program);

/// Merges equal equations, folds scalar constants, and removes operations on empty arrays.
Program simplify(const Program& program);

/// Leaves only scans without xs and ys, by making those carries that the body indexes.
Program expand_scans(const Program& program);

}  // namespace weft::ir
