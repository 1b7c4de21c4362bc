#include "weft/transforms/rules/user.h"

#include <algorithm>

#include "weft/core/trace/intercepts.h"
#include "weft/ir/wrappers.h"
#include "weft/transforms/rules/custom_rule.h"
#include "weft/transforms/rules/nested.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

/// The results and then their tangents.
Arrays results_and_tangents(const ir::Op& op, std::span<const Array> x, std::span<const Array> dx) {
  const Arrays y = bind_all(op, x);
  return joined(y, conformed_derivatives(rules_of(op).jvp.call("jvp", op, {x, y, dx}), types_of(y),
                                         "the tangent from the jvp rule"));
}

/// The results come from the op itself, for whoever intercepts it.
std::vector<Dual> jvp_beside_op(const ir::Op& op, std::span<const Dual> operands) {
  return jvp_with_results_of_op(op, operands, [](const Traced& tangents, const Arrays& inputs) {
    return eval(tangents.program, joined(tangents.captured, flagged(inputs, presence(inputs))));
  });
}

Arrays loop_over_rows(const ir::Op& op, std::span<const Batched> operands, std::int64_t size) {
  const Mask mapped = mapped_flags(operands);
  const auto step = [&](std::span<const Array> rows) {
    Arrays inputs = values_of(operands);
    for (auto row = rows.begin(); const std::int64_t i : flagged_positions(mapped))
      inputs[i] = *row++;
    return bind_all(op, inputs);
  };
  const Traced body = trace("vmap", step, flagged(each(operands, row_type), mapped));
  return closed_scan({0, 0, size}, body)(flagged(values_of(operands), mapped));
}

Arrays apply_batch_rule(const ir::Op& op, std::span<const Batched> operands, std::int64_t size) {
  std::vector<ir::Type> types = op.result_types(each(operands, row_type));
  for (ir::Type& type : types) type.shape = ir::inserted(type.shape, 0, size);
  const auto rows =
      each(operands, [&](const Batched& x) { return BatchOperand{x.value, x.mapped, size}; });
  return conformed(rules_of(op).batch.call("batch", op, {rows}), types,
                   "the result from the batch rule");
}

/// The linear operands are unknown to the rule. So what it computes from them is never run, and a
/// cotangent that stays unknown shows that the op is not linear in these operands together.
Arrays known_cotangents(const ir::Op& op, const Arrays& dy,
                        std::span<const LinearOperand> operands) {
  const auto types = each(operands, [](const LinearOperand& x) { return x.type; });
  const auto rule = [&](std::span<const Array> x) {
    Arrays dx = rules_of(op).transpose.call("transpose", op, {x, dy});
    for (std::size_t i = 0; i < std::min(dx.size(), x.size()); ++i) {
      if (is_absent(dx[i])) dx[i] = x[i];
    }
    return conformed(std::move(dx), types, "the cotangent from the transpose rule");
  };
  return partial_flat(rule, transpose_inputs(operands, {}), types, {}).known;
}

}  // namespace

ir::Op as_custom_jvp(const ir::Op& op) {
  const auto rule = [op](std::span<const Array> both) {
    return results_and_tangents(op, both.first(both.size() / 2), both.last(both.size() / 2));
  };
  return ir::kCustomJvp(
             {0, 0, closure_of(std::string(op.name()), {rule, /*is_self_contained=*/true})})
      .with_programs(joined(op.programs()));
}

std::vector<Dual> jvp_user(const ir::Op& op, std::span<const Dual> operands) {
  const UserRules& rules = rules_of(op);
  if (!rules.jvp && rules.expand) {
    return is_intercepted(op) ? jvp_beside_op(op, operands)
                              : jvp_flat(evaluator_of(op.programs()[0]), joined(operands));
  }

  const Arrays x = primals_of(operands);
  if (!rules.jvp) {
    if (std::ranges::none_of(op.result_types(types_of(x)), is_float, &ir::Type::dtype))
      return jvp_zero(op, operands);
    fail("`{}` has no derivative: give it a .jvp rule, or stop_gradient its operands", op.name());
  }
  const Arrays dx =
      each(operands, [](const Dual& d) { return or_zeros(d.tangent, d.primal.type()); });
  const Arrays both = results_and_tangents(op, x, dx);
  std::vector<Dual> results(both.size() / 2);
  for (std::size_t i = 0; i < results.size(); ++i) results[i] = {both[i], both[results.size() + i]};
  return results;
}

Arrays transpose_user(const ir::Op& op, std::span<const Array> cotangents,
                      std::span<const LinearOperand> operands) {
  const UserRules& rules = rules_of(op);
  if (!rules.transpose && rules.expand)
    return transpose_on(op.programs()[0], transpose_inputs(operands, cotangents));
  if (!rules.transpose)
    fail("`{}` is applied to a tangent, so reverse mode needs its .transpose rule", op.name());

  const auto types = op.result_types(each(operands, [](const LinearOperand& x) { return x.type; }));
  Arrays dx = known_cotangents(
      op, instantiated(joined(cotangents), Mask(types.size(), true), types), operands);
  for (std::size_t i = 0; i < dx.size(); ++i) {
    if (operands[i].is_linear() && is_absent(dx[i])) fail_not_linear(op);
  }
  return dx;
}

std::vector<Batched> batch_user(const ir::Op& op, std::span<const Batched> operands,
                                const BatchAxis& axis) {
  const UserRules& rules = rules_of(op);
  // A batch rule knows no axis names, so it cannot stand for a collective in the expansion.
  const bool uses_axis =
      rules.expand && std::ranges::count(op.programs()[0].free_axes(), axis.name) > 0;
  if (uses_axis)
    check_may_be_expanded(op, "its expansion has a collective over the axis of a vmap");
  if (uses_axis || (rules.expand && !rules.batch && !is_intercepted(op))) {
    if (rules.jvp)
      return (*detail::rules().batch.find(ir::kCustomJvp))(as_custom_jvp(op), operands, axis);
    return batch_flat(evaluator_of(op.programs()[0]), joined(operands), axis);
  }
  const bool has_batch = rules.batch && count_flags(mapped_flags(operands)) > 0;
  const Arrays results = (has_batch ? apply_batch_rule : loop_over_rows)(op, operands, axis.size);
  return as_batched(results, Mask(results.size(), true));
}

}  // namespace weft::detail
