// The last step of the passes that only change the order of equations.
#pragma once

#include <span>
#include <utility>

#include "weft/ir/passes/rewriter.h"

namespace weft::ir {

/// The program with the equations at these positions, and with `pass` applied to nested programs.
inline Program reordered(const Program& program, std::span<const int> order,
                         Program (*pass)(const Program&)) {
  Rewriter rewriter(program);
  rewriter.copy_as_inputs(program.inputs());
  for (const int index : order) {
    const Equation& equation = program.equations()[index];
    rewriter.copy(equation, map_programs(equation.op, pass));
  }
  return std::move(rewriter).finish_with_old(program.outputs());
}

}  // namespace weft::ir
