#include "weft/lowering/passes/feeders.h"

#include <algorithm>
#include <map>

#include "weft/ir/passes/extract.h"
#include "weft/ir/passes/in_place.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {

Feeders::Feeders(const ir::Program& program)
    : program_(program), links_(program), is_updated_(program.var_count()) {
  for (const ir::Equation& equation : program.equations()) {
    for (const ir::Var buffer : ir::updated_buffers(program, equation)) {
      is_updated_[links_.unreshaped(buffer)] = true;
    }
  }
}

bool Feeders::can_copy(const ir::Equation& equation, bool has_other_users) const {
  const ir::Op& op = equation.op;
  // Reading an array after its update would force that update to copy the array.
  if (ir::is_read(op) && is_updated_[links_.unreshaped(equation.inputs[0])]) return false;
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
    const bool has_other_users = moved_uses < links_.uses[var];
    if (!links_.producer[var] || std::ssize(copied) >= kMaxKernelCost ||
        !can_copy(*links_.producer[var], has_other_users)) {
      sources.push_back(var);
      continue;
    }
    copied.push_back(links_.producer[var]);
    for (const ir::Var input : links_.producer[var]->inputs) open[input] += has_other_users ? 0 : 1;
  }
  std::ranges::reverse(copied);
  return {ir::extract(program_, copied, sources, user.inputs), sources};
}

}  // namespace weft::lowering
