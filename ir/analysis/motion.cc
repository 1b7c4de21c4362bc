#include "weft/ir/analysis/motion.h"

#include <algorithm>

#include "weft/ir/primitives.h"

namespace weft::ir {
namespace {

bool forbids_speculation(const Op& op) {
  const bool runs_users_code =
      op.primitive()->user_rules != nullptr && op.family() == Family::kHost;
  // The compiler has sealed some equations in it, which may include a `while`.
  const bool is_sealed = op.family() == Family::kHost && op.primitive()->evaluate == nullptr;
  return op.is_effect() || op.is(kWhile) || op.family() == Family::kCollective || runs_users_code ||
         is_sealed;
}

}  // namespace

bool any_op(const Op& op, const OpTest& test) {
  return test(op) || std::ranges::any_of(op.programs(), [&](const Program& program) {
           return any_op(program, test);
         });
}

bool any_op(const Program& program, const OpTest& test) {
  return std::ranges::any_of(program.equations(),
                             [&](const Equation& equation) { return any_op(equation.op, test); });
}

bool is_visible_effect(const Op& op) { return op.is_effect() && !op.is(kCheck); }

bool can_speculate(const Op& op) { return !any_op(op, forbids_speculation); }
bool can_speculate(const Program& program) { return !any_op(program, forbids_speculation); }

bool can_run_early(const Op& op) {
  return can_speculate(op) && !any_op(op, [](const Op& inner) { return inner.is(kBarrier); });
}

Invariants::Invariants(const Program& body, std::int64_t constants, const OpTest& must_stay)
    : is_invariant_(body.var_count()) {
  for (const Var input : body.inputs().first(constants)) is_invariant_[input] = true;
  for (const auto& [op, inputs, outputs, location] : body.equations()) {
    const bool moves = std::ranges::all_of(inputs, [&](Var var) { return contains(var); }) &&
                       !(must_stay && must_stay(op)) && can_speculate(op);
    for (const Var output : outputs) is_invariant_[output] = moves;
  }
}

}  // namespace weft::ir
