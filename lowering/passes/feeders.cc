#include "weft/lowering/passes/feeders.h"

#include <algorithm>
#include <map>

#include "weft/ir/passes/extract.h"
#include "weft/ir/passes/in_place.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {

Feeders::Feeders(const ir::Program& program)
    : program_(program),
      producer_(program.var_count()),
      uses_(program.var_count()),
      is_updated_(program.var_count()) {
  for (const ir::Var output : program.outputs()) ++uses_[output];
  for (const ir::Equation& equation : program.equations()) {
    for (const ir::Var input : equation.inputs) ++uses_[input];
    for (const ir::Var output : equation.outputs) producer_[output] = &equation;
    for (const ir::Var buffer : ir::updated_buffers(program, equation)) {
      is_updated_[unreshaped(buffer)] = true;
    }
  }
}

ir::Var Feeders::unreshaped(ir::Var var) const {
  while (producer_[var] && producer_[var]->op.is(ir::kReshape)) var = producer_[var]->inputs[0];
  return var;
}

bool Feeders::can_copy(const ir::Equation& equation, bool has_other_users) const {
  const ir::Op& op = equation.op;
  // Reading an array after its update would force that update to copy the array.
  if (ir::is_read(op) && is_updated_[unreshaped(equation.inputs[0])]) return false;
  if (op.family() == ir::Family::kShape) return true;
  return !has_other_users && (op.family() == ir::Family::kElementwise || op.is(ir::kGather));
}

Feeders::Feed Feeders::of(const ir::Equation& user) const {
  // The variables to decide on, each with those of its uses that move along. A variable is assigned
  // before any with a greater number, so the greatest has met all its users.
  std::map<ir::Var, int> open;
  for (const ir::Var input : user.inputs) ++open[input];
  std::vector<const ir::Equation*> copied;
  ir::Vars sources;
  while (!open.empty()) {
    const auto [var, moved_uses] = *open.rbegin();
    open.erase(var);
    const bool has_other_users = moved_uses < uses_[var];
    if (!producer_[var] || std::ssize(copied) >= kMaxKernelCost ||
        !can_copy(*producer_[var], has_other_users)) {
      sources.push_back(var);
      continue;
    }
    copied.push_back(producer_[var]);
    for (const ir::Var input : producer_[var]->inputs) open[input] += has_other_users ? 0 : 1;
  }
  std::ranges::reverse(copied);
  return {ir::extract(program_, copied, sources, user.inputs), sources};
}

}  // namespace weft::lowering
