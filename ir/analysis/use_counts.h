// How often each variable is read. Internal.
#pragma once

#include <vector>

#include "weft/ir/program.h"

namespace weft::ir {

/// By variable: how many operands and outputs it is.
inline std::vector<int> count_uses(const Program& program) {
  std::vector<int> count(program.var_count());
  for (const Var output : program.outputs()) ++count[output];
  for (const Equation& equation : program.equations()) {
    for (const Var input : equation.inputs) ++count[input];
  }
  return count;
}

}  // namespace weft::ir
