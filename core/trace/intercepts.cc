#include "weft/core/trace/intercepts.h"

#include <algorithm>
#include <vector>

#include "weft/base/fail.h"
#include "weft/ir/analysis/motion.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"

namespace weft::detail {
namespace {

ir::Op marked(const ir::Op& op, const ir::OpTest& is_awaited) {
  if (!op.has_user_ops()) return op;
  const auto mark_nested = [&](const ir::Program& program) {
    return ir::replace_own_equations(
        program, [&](ir::Rewriter& rewriter, const ir::Op& inner, const ir::Vars& inputs) {
          return rewriter.add_all(marked(inner, is_awaited), inputs);
        });
  };
  return ir::map_programs(op, mark_nested).awaited(is_awaited(op));
}

}  // namespace

bool intercepts_inside(InterpreterBase& interpreter, const ir::Op& op) {
  return std::ranges::any_of(op.programs(), [&](const ir::Program& program) {
    return ir::any_op(program, [&](const ir::Op& inner) { return interpreter.intercepts(inner); });
  });
}

bool is_intercepted(const ir::Op& op) {
  return std::ranges::any_of(general_interpreters(),
                             [&](InterpreterBase* outer) { return outer->intercepts(op); });
}

void check_may_be_expanded(const ir::Op& op, const std::string& reason) {
  for (InterpreterBase* outer : general_interpreters()) {
    // One that intercepts everything, such as plain arithmetic, gets the expansion's ops instead.
    if (!outer->intercepts(op) || outer->intercepts(ir::kAdd)) continue;
    fail("{} intercepts `{}`, but cannot be given it: {}", outer->name_in_errors(), op.name(),
         reason);
  }
}

bool is_under_state() {
  return std::ranges::any_of(general_interpreters(), &InterpreterBase::carries_state);
}

std::optional<ir::Op> with_awaited_ops_marked(const ir::Op& op) {
  std::vector<InterpreterBase*> with_state = general_interpreters();
  std::erase_if(with_state, std::not_fn(&InterpreterBase::carries_state));
  if (with_state.empty() && !op.has_effects()) return std::nullopt;
  const ir::OpTest is_awaited = [&](const ir::Op& inner) {
    return inner.primitive()->user_rules != nullptr &&
           std::ranges::any_of(with_state, [&](auto* outer) { return outer->intercepts(inner); });
  };
  const auto is_wrong = [&](const ir::Op& inner) {
    return inner.is_awaited() != is_awaited(inner);
  };
  return ir::any_op(op, is_wrong) ? std::optional(marked(op, is_awaited)) : std::nullopt;
}

std::int64_t& choices_by_interception() {
  thread_local std::int64_t count = 0;
  return count;
}

}  // namespace weft::detail
