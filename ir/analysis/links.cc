#include "weft/ir/analysis/links.h"

#include "weft/ir/primitives.h"

namespace weft::ir {

Links::Links(const Program& program) : producer(program.var_count()), uses(program.var_count()) {
  for (const Var output : program.outputs()) ++uses[output];
  for (const Equation& equation : program.equations()) {
    for (const Var input : equation.inputs) ++uses[input];
    for (const Var output : equation.outputs) producer[output] = &equation;
  }
}

Var Links::unreshaped(Var var) const {
  while (const Equation* reshape = made_by(var, kReshape)) var = reshape->inputs[0];
  return var;
}

}  // namespace weft::ir
