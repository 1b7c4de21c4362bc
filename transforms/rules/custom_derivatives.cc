// Rules for the ops that carry the user's own derivative rules. Batching wraps the rule in a
// batching of its own, which is how it survives `vmap`.

#include <algorithm>
#include <utility>

#include "weft/base/fail.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/extract.h"
#include "weft/ir/wrappers.h"
#include "weft/transforms/rules/custom_rule.h"
#include "weft/transforms/rules/families.h"
#include "weft/transforms/rules/nested.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

const FlatFunction& code_of(const ir::Closure& closure) { return rule_of(closure).function; }

ir::Closure with_code(const ir::Closure& closure, FlatFunction code) {
  CustomRule rule = rule_of(closure);
  rule.function = std::move(code);
  return closure_of(closure.name, std::move(rule));
}

bool has_tangent(const Dual& dual) { return !is_absent(dual.tangent); }

/// Gives the first array, and has the derivative of the second.
Array with_slope_of(const Array& value, const Array& other) {
  if (!is_inexact(other.dtype()) || !is_tracer(other)) return value;
  const auto first = [](std::span<const Array> pair) { return Arrays{pair[0]}; };
  const auto rule = [](std::span<const Array> in) {
    return Arrays{with_slope_of(in[0], in[1]), in[3]};
  };
  const Arrays pair{value, other};
  const ir::Op op = ir::kCustomJvp({0, 0, closure_of("slope", {rule, /*is_self_contained=*/true})});
  return bind_one(op.with_programs({trace("custom_jvp", first, types_of(pair)).program}), pair);
}

/// The results, and then their tangents, from what the rule has given.
Arrays with_results(const ir::Op& op, const Arrays& operands, Arrays given) {
  const CustomRule& rule = rule_of(op.as<ir::CustomJvp>().rule);
  if (!rule.gives_results) return joined(bind_all(op, operands), given);
  if (!rule.may_differ_from_body) return given;
  const auto frozen = [](const Array& x) {
    return is_inexact(x.dtype()) ? strict::stop_gradient(x) : x;
  };
  const Arrays values = eval(ir::without_effects(op.programs()[0]), each(operands, frozen));
  for (std::size_t i = 0; i < values.size(); ++i) given[i] = with_slope_of(values[i], given[i]);
  return given;
}

/// The rule takes its own constants, the arguments and their tangents, and gives the results and
/// their tangents.
std::vector<Dual> jvp_custom_jvp(const ir::Op& op, std::span<const Dual> operands) {
  const auto& params = op.as<ir::CustomJvp>();
  if (std::ranges::any_of(operands.first(params.constants), has_tangent)) {
    fail(
        "the function captures a value that is being differentiated, about which its rule says "
        "nothing: pass that value as an argument");
  }
  const auto arguments = operands.subspan(params.constants + params.rule_constants);
  if (std::ranges::none_of(arguments, has_tangent)) return jvp_zero(op, operands);

  const Arrays tangents =
      each(arguments, [](const Dual& x) { return or_zeros(x.tangent, x.primal.type()); });
  const Arrays primals = primals_of(operands);
  const Arrays both = with_results(
      op, primals, code_of(params.rule)(joined(from(primals, params.constants), tangents)));
  std::vector<Dual> results(both.size() / 2);
  for (std::size_t i = 0; i < results.size(); ++i) results[i] = {both[i], both[results.size() + i]};
  return results;
}

/// For a rule that applies its own function to a tangent.
Arrays transpose_custom_jvp(const ir::Op& op, std::span<const Array> cotangents,
                            std::span<const LinearOperand> operands) {
  return transpose_on(op.programs()[0], transpose_inputs(operands, cotangents));
}

/// All results are mapped, since a tangent may depend on more than its primal does.
std::vector<Batched> batch_custom_jvp(const ir::Op& op, std::span<const Batched> operands,
                                      const BatchAxis& axis) {
  const Mask mapped = mapped_flags(operands);
  const Mask all(op.programs()[0].outputs().size(), true);
  Traced callee = batch_program(op.programs()[0], axis, mapped, all).traced;

  ir::CustomJvp params = op.as<ir::CustomJvp>();
  const Mask rule_mapped = joined(from(mapped, params.constants),
                                  from(mapped, params.constants + params.rule_constants));
  params.rule = with_code(params.rule, [rule = params.rule, rule_mapped, axis](auto inputs) {
    return run_on_all_rows(code_of(rule), as_batched(inputs, rule_mapped), axis);
  });
  return as_batched(closed_call(op.with(params), std::move(callee))(values_of(operands)), all);
}

std::vector<Dual> jvp_custom_linear(const ir::Op& /*op*/, std::span<const Dual> /*operands*/) {
  fail(
      "forward mode cannot differentiate a custom_vjp function: use reverse mode, or give the rule "
      "with custom_jvp, which serves both");
}

Arrays transpose_custom_linear(const ir::Op& op, std::span<const Array> cotangents,
                               std::span<const LinearOperand> operands) {
  const auto& params = op.as<ir::CustomLinear>();
  const Arrays residuals = each(operands.first(params.residuals),
                                [&](const LinearOperand& x) { return fixed_operand(op, x); });
  const auto types = op.result_types(each(operands, [](const LinearOperand& x) { return x.type; }));
  const Arrays all = instantiated(joined(cotangents), Mask(types.size(), true), types);
  return joined(Arrays(params.residuals), code_of(params.transpose)(joined(residuals, all)));
}

std::vector<Batched> batch_custom_linear(const ir::Op& op, std::span<const Batched> operands,
                                         const BatchAxis& axis) {
  ir::CustomLinear params = op.as<ir::CustomLinear>();
  const Mask all(params.shapes.size(), true);
  const Mask mapped = joined(before(mapped_flags(operands), params.residuals), all);
  const Mask tangents_mapped = from(mapped_flags(operands), params.residuals);
  params.transpose = with_code(
      params.transpose, [transpose = params.transpose, mapped, tangents_mapped, axis](auto inputs) {
        Arrays cotangents = run_on_all_rows(code_of(transpose), as_batched(inputs, mapped), axis);
        for (const std::int64_t i : flagged_positions(inverted(tangents_mapped))) {
          const bool is_used = is_inexact(cotangents[i].dtype());
          cotangents[i] = is_used ? bind_one(ir::kReduceSum({{0}}), {cotangents[i]})
                                  : zeros_of(row_type({cotangents[i], true}));
        }
        return cotangents;
      });
  for (Shape& shape : params.shapes) shape = ir::inserted(shape, 0, axis.size);
  return as_batched(bind_all(op.with(params), values_of(operands)), all);
}

}  // namespace

void add_custom_derivative_rules(Rules& rules) {
  rules.jvp.add({{ir::kCustomJvp, jvp_custom_jvp}, {ir::kCustomLinear, jvp_custom_linear}});
  rules.transpose.add({
      {ir::kCustomJvp, transpose_custom_jvp},
      {ir::kCustomLinear, transpose_custom_linear},
  });
  rules.batch.add({{ir::kCustomJvp, batch_custom_jvp}, {ir::kCustomLinear, batch_custom_linear}});
}

}  // namespace weft::detail
