#include "weft/transforms/extend/fallback.h"

#include <algorithm>

#include "weft/ir/primitives.h"
#include "weft/ir/solves.h"
#include "weft/ir/uniform.h"
#include "weft/ir/wrappers.h"
#include "weft/transforms/extend/bodies.h"
#include "weft/transforms/rules/user.h"

namespace weft::detail {
namespace {

/// An op on constants needs no rule, and neither does an effect that can read its operands.
Values pass_through(const Hooks& hooks, const ir::Op& op, const Values& operands) {
  const bool may_peek = op.primitive()->is_effect;
  const Arrays arrays = each(operands, [&](const Unpacked& x) {
    return x.is_constant() ? x.leaves[0] : may_peek ? hooks.peek(x) : Array();
  });
  if (std::ranges::any_of(arrays, is_absent)) {
    refuse("{} has no rule for the primitive `{}`: add one to its apply",
           hooks.interpreter->name_in_errors(), op.name());
  }
  return each(bind_all(op, arrays), as_constant);
}

/// A leaf with too few axes, such as a bound on the error of a whole array, stays as it is.
Arrays resharded_leaves(const ir::Op& op, const Arrays& leaves) {
  return each(leaves, [&](const Array& leaf) {
    return leaf.ndim() < std::ssize(op.as<ir::Reshard>().splits) ? leaf : bind_one(op, {leaf});
  });
}

}  // namespace

void LiftedValues::add(Unpacked value, Array constant) {
  // Only a value that holds the constant itself is sure to stand for no other.
  if (std::ranges::count(value.leaves, Access::node(constant), Access::node) == 0) return;
  entries_.emplace_back(std::move(value), std::move(constant));
}

const Array* LiftedValues::find(const Unpacked& value) const {
  for (const auto& [lifted, constant] : entries_) {
    if (are_same(lifted, value)) return &constant;
  }
  return nullptr;
}

std::vector<Unpacked> apply_fallback(const Hooks& hooks, const ir::Op& op,
                                     const std::vector<Unpacked>& operands) {
  if (op.is(ir::kCond)) return enter_cond(hooks, op, operands);
  if (op.is(ir::kScan) || op.is(ir::kWhile)) return enter_loop(hooks, op, operands);
  if (op.is(ir::kPmap)) return enter_pmap(hooks, op, operands);
  if (op.is(ir::kCheckpoint)) return enter_checkpoint(hooks, op, operands);
  if (op.is(ir::kBarrier)) return with_leaves(operands, bind_all(op, leaves_of(operands)));
  if (op.is(ir::kReshard)) return with_leaves(operands, resharded_leaves(op, leaves_of(operands)));
  if (op.is(ir::kAssumeUniform)) {
    const auto claimed = [&](const Array& leaf) { return bind_one(op, {leaf}); };
    return with_leaves(operands, each(leaves_of(operands), claimed));
  }
  if (op.is(ir::kCustomLinear)) return enter_custom_linear(hooks, op, operands);
  if (op.family() != ir::Family::kCall) return pass_through(hooks, op, operands);
  // With no transformation outside this one, nobody will ask for a derivative or for the op itself.
  if (op.is(ir::kCustomJvp) && !is_eager()) return enter_custom_jvp(hooks, op, operands);
  if (is_user_defined(op) && !is_eager()) return enter_expansion(hooks, op, operands);
  const bool is_solve = op.is(ir::kCustomLinearSolve) || op.is(ir::kCustomRoot);
  if (is_solve && !is_eager()) return enter_solve(hooks, op, operands);
  return interpreted(hooks, op.programs()[0])(operands);
}

bool is_only_for_fallback(InterpreterBase& interpreter, const ir::Op& op,
                          std::span<const Array> operands) {
  const auto is_own = [&](const Array& operand) { return interpreter.owns(operand); };
  // The backward function of a `custom_vjp` is a nested program in all but name.
  return op.is(ir::kCustomLinear) ||
         (std::ranges::none_of(operands, is_own) && !interpreter.intercepts(op));
}

ir::Type first_type(const InterpreterBase& interpreter, std::span<const Array> leaves) {
  if (leaves.empty()) {
    fail("a value of {} has no array to take its type from: override type_of",
         interpreter.name_in_errors());
  }
  return leaves[0].type(current_site().location);
}

void throw_wrong_count(const InterpreterBase& interpreter, const ir::Op& op, std::size_t given,
                       std::span<const ir::Type> expected) {
  fail("the rule of {} for `{}` gives {} values, but should give {}", interpreter.name_in_errors(),
       op.name(), given, expected.size());
}

void throw_wrong_type(const InterpreterBase& interpreter, const ir::Op& op, const ir::Type& given,
                      const ir::Type& expected) {
  fail("the rule of {} for `{}` gives a value of {}, but should give {}",
       interpreter.name_in_errors(), op.name(), given, expected);
}

Unpacked as_constant(const Array& array) { return {{with_weakness(array, false)}}; }

}  // namespace weft::detail
