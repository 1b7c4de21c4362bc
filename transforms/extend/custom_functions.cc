// An interpreted custom function is a custom function over the leaves of the interpreter's values,
// whose rule is the interpreted rule. A user's primitive stays itself unless its expansion changes.
#include <algorithm>
#include <optional>
#include <utility>

#include "weft/core/trace/intercepts.h"
#include "weft/ir/passes/extract.h"
#include "weft/ir/passes/live_part.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/wrappers.h"
#include "weft/transforms/extend/bodies.h"
#include "weft/transforms/extend/changed_rules.h"
#include "weft/transforms/linear.h"
#include "weft/transforms/rules/support.h"
#include "weft/transforms/rules/user.h"

namespace weft::detail {
namespace {

std::vector<ir::Type> types_of_values(const Hooks& hooks, const Values& values) {
  return each(values, [&](const Unpacked& x) {
    return x.is_constant() ? x.leaves[0].type() : hooks.type_of(x);
  });
}

/// The flagged outputs of a trace, without the captures that only the others need.
Traced with_only(const Traced& traced, const Mask& outputs) {
  const ir::LivePart live(traced.program, outputs);
  const Mask captured = before(live.used_inputs(), std::ssize(traced.captured));
  const Mask own(traced.program.inputs().size() - captured.size(), true);
  return {live.build(joined(captured, own)), flagged(traced.captured, captured)};
}

/// A body in two. No rule says anything about the state, so that is computed beside the op.
struct Function {
  explicit Function(Body traced_body)
      : body(std::move(traced_body)),
        results(before(body.outputs, std::ssize(body.outputs) - count_flags(body.changes))),
        is_result(either(Mask(leaf_count(body.outputs)), Mask(leaf_count(results), true))),
        of_results(with_only(body.traced, is_result)) {}

  bool is_still(const ir::Program& original) const {
    return of_results.captured.empty() && do_the_same(of_results.program, original);
  }

  /// `op` gives the leaves of the results.
  Values apply(const Hooks& hooks, const Values& operands,
               const std::function<Arrays()>& op) const {
    Arrays leaves = op();
    if (count_flags(body.changes) > 0) {
      const ir::Program state = ir::without_effects(
          ir::with_outputs(body.traced.program, flagged_positions(inverted(is_result))));
      leaves = joined(leaves, eval(ir::eliminate_dead_code(state),
                                   joined(body.traced.captured, leaves_of(operands))));
    }
    return take_outputs(hooks, body, leaves);
  }

  Body body;
  Values results;
  /// For each output of the body.
  Mask is_result;
  Traced of_results;
};

/// A result that is constant may still have a tangent that is not, so all floats are lifted.
Function trace_function(const Hooks& hooks, const ir::Op& op, const Values& operands) {
  const auto body = [&](const Values& inputs) {
    return each(interpreted(hooks, op.programs()[0])(inputs), [&](const Unpacked& y) {
      return y.is_constant() && is_inexact(y.leaves[0].dtype()) ? lifted(hooks, y) : y;
    });
  };
  return Function(trace_body(hooks, body, operands));
}

/// What a rule gives, as leaves of the types that `like` has.
Arrays leaves_like(const Hooks& hooks, Unpacked value, const Unpacked& like) {
  const auto shapes = [](const Unpacked& x) {
    return each(x.leaves, [](const Array& leaf) { return leaf.shape(); });
  };
  if (like.is_constant() && shapes(value) != shapes(like)) return blank(like).leaves;
  if (!like.is_constant()) value = lifted(hooks, value);
  if (shapes(value) != shapes(like)) value = hooks.join(value, blank(like));
  if (shapes(value) != shapes(like))
    fail("it gives a value of {} for one of {}", leaf_types(value), leaf_types(like));
  for (std::size_t i = 0; i < like.leaves.size(); ++i)
    value.leaves[i] = as_chosen(strict::convert(value.leaves[i], like.leaves[i].dtype()));
  return value.leaves;
}

/// A rule under the interpreter. It starts from the state of the moment, and leaves none behind.
ValuesFunction interpreted_rule(const Hooks& hooks, const CustomRule& rule) {
  return [hooks, rule, state = read_state(hooks)](const Values& inputs) {
    const StateGuard guard(hooks);
    write_state(hooks, Mask(state.size(), true), state);
    return interpret(hooks, rule.function, inputs);
  };
}

/// The leaves of a tangent are the tangents of the leaves.
ClosedRule forward_rule(const Hooks& hooks, const ir::Op& op, const Values& operands,
                        const Function& function) {
  const auto& params = op.as<ir::CustomJvp>();
  const Values arguments = from(operands, params.constants + params.rule_constants);
  const Values inputs = joined(from(operands, params.constants), arguments);
  const auto changed = [hooks, inputs, results = function.results,
                        rule = interpreted_rule(hooks, rule_of(params.rule))](auto leaves) {
    Arrays outputs;
    for (std::size_t i = 0; const Unpacked& output : rule(with_leaves(inputs, leaves)))
      outputs = joined(outputs, leaves_like(hooks, output, results[i++ % results.size()]));
    return outputs;
  };
  return changed_rule({.author = hooks.interpreter->name_in_errors(),
                       .original = rule_of(params.rule),
                       .changed = changed,
                       .lifetime = hooks.interpreter->lifetime_of_run(),
                       .original_inputs = rule_inputs(op, op.programs()[0].input_types()),
                       .inputs = {types_of(leaves_of(inputs)), leaf_count(arguments)},
                       .is_forward = true,
                       .is_body_kept = function.is_still(op.programs()[0])});
}

Values apply_with_rule(const Hooks& hooks, const ir::Op& op, const Values& operands,
                       const Function& function) {
  const auto& [constants, rule_constants, closure] = op.as<ir::CustomJvp>();
  const ClosedRule rule = forward_rule(hooks, op, operands, function);
  const Arrays leading =
      joined(function.of_results.captured, leaves_of(before(operands, constants)));
  const Arrays others = leaves_of(from(operands, constants));
  const Arrays all = joined(leading, rule.captured, others);
  // The program ignores what only the rule has captured.
  const Mask is_read = joined(Mask(leading.size(), true), Mask(rule.captured.size(), false),
                              Mask(others.size(), true));
  const ir::Op changed =
      ir::kCustomJvp(
          {std::ssize(leading),
           std::ssize(rule.captured) + leaf_count(part(operands, constants, rule_constants)),
           closure_of(closure.name, rule.rule)})
          .with_programs({ir::with_inputs(function.of_results.program, types_of(all),
                                          flagged_positions(is_read))});
  return function.apply(hooks, operands, [&] { return bind_all(changed, all); });
}

// `custom_linear` stands for a linear map of which only the transpose is known, as `backward`.

/// The leaf that is the array itself, perhaps in another dtype, if the value has no other floats.
std::optional<Array> own_leaf(const Unpacked& value, const ir::Type& type) {
  Arrays floats = value.leaves;
  std::erase_if(floats, [](const Array& leaf) { return !is_inexact(leaf.dtype()); });
  if (!is_inexact(type.dtype) && floats.empty()) {
    // An integer's tangent is zero anyway.
    const bool has_leaf = !value.leaves.empty() && value.leaves[0].type() == type;
    return has_leaf ? value.leaves[0] : zeros_of(type);
  }
  return floats.size() == 1 && floats[0].shape() == type.shape ? std::optional(floats[0])
                                                               : std::nullopt;
}

/// For values of several floats, `backward` on them is not the transpose of the map on them. So the
/// map is written out, by transposing `backward`, and interpreted as ordinary operations.
Values interpret_linear_map(const Hooks& hooks, const ir::Op& op, const Values& operands) {
  const auto& params = op.as<ir::CustomLinear>();
  const auto map = [&](std::span<const Array> arrays) {
    const auto backward = [&](std::span<const Array> cotangents) {
      return rule_of(params.transpose)
          .function(joined(before(arrays, params.residuals), cotangents));
    };
    return LinearMap::record(backward, op.result_types(types_of(arrays)))
        .transpose(from(arrays, params.residuals));
  };
  const StateGuard guard(hooks);
  return interpret(hooks, map, operands);
}

/// `tangents` are the own leaves of the operands that are tangents.
ClosedRule backward_rule(const Hooks& hooks, const ir::Op& op, const Values& operands,
                         const Arrays& tangents) {
  const auto& params = op.as<ir::CustomLinear>();
  const Values residuals = before(operands, params.residuals);
  const std::vector<ir::Type> types = types_of_values(hooks, operands),
                              results = op.result_types(types);
  const auto changed = [hooks, residuals, wanted = types_of(tangents),
                        rule = interpreted_rule(hooks, rule_of(params.transpose))](auto leaves) {
    const Values outputs = rule(joined(with_leaves(residuals, leaves),
                                       each(from(leaves, leaf_count(residuals)), hooks.lift)));
    Arrays cotangents;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const std::optional<Array> leaf = own_leaf(outputs[i], wanted[i]);
      if (!leaf)
        fail("it gives a value of {} for a gradient of {}", leaf_types(outputs[i]), wanted[i]);
      cotangents.push_back(as_chosen(strict::convert(*leaf, wanted[i].dtype)));
    }
    return cotangents;
  };
  const std::vector<ir::Type> residual_types = types_of(leaves_of(residuals));
  return changed_rule({.author = hooks.interpreter->name_in_errors(),
                       .original = rule_of(params.transpose),
                       .changed = changed,
                       .lifetime = hooks.interpreter->lifetime_of_run(),
                       .original_inputs = rule_inputs(op, types),
                       .inputs = {joined(residual_types, results), std::ssize(results)},
                       .is_forward = false,
                       .is_body_kept = joined(residual_types, types_of(tangents)) == types});
}

}  // namespace

Values enter_custom_jvp(const Hooks& hooks, const ir::Op& op, const Values& operands) {
  return apply_with_rule(hooks, op, operands, trace_function(hooks, op, operands));
}

Values enter_expansion(const Hooks& hooks, const ir::Op& op, const Values& operands) {
  const bool has_rule = static_cast<bool>(rules_of(op).jvp);
  const Function function =
      has_rule ? trace_function(hooks, op, operands)
               : Function(trace_body(hooks, interpreted(hooks, op.programs()[0]), operands));
  if (function.is_still(op.programs()[0]))
    return function.apply(hooks, operands, [&] { return bind_all(op, leaves_of(operands)); });
  check_may_be_expanded(op, hooks.interpreter->name_in_errors() +
                                " changes its expansion first. Give that a rule for it");
  return has_rule ? apply_with_rule(hooks, as_custom_jvp(op), operands, function)
                  : replay(hooks, function.body, operands);
}

Values enter_custom_linear(const Hooks& hooks, const ir::Op& op, const Values& operands) {
  ir::CustomLinear params = op.as<ir::CustomLinear>();
  const std::vector<ir::Type> types = types_of_values(hooks, operands);
  Arrays own;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (!own_leaf(lifted(hooks, operands[i]), types[i]))
      return interpret_linear_map(hooks, op, operands);
    own.push_back(*own_leaf(operands[i], types[i]));
  }
  const Arrays tangents = from(own, params.residuals);
  const ClosedRule rule = backward_rule(hooks, op, operands, tangents);
  const Arrays residuals = joined(rule.captured, leaves_of(before(operands, params.residuals)));
  params.residuals = std::ssize(residuals);
  params.transpose = closure_of(params.transpose.name, rule.rule);
  return each(bind_all(op.with(params), joined(residuals, tangents)), as_constant);
}

}  // namespace weft::detail
