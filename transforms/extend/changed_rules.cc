#include "weft/transforms/extend/changed_rules.h"

#include <optional>
#include <utility>

#include "weft/base/scratchpad.h"
#include "weft/core/ops/internal.h"
#include "weft/ir/analysis/fingerprint.h"
#include "weft/ir/analysis/motion.h"
#include "weft/ir/passes/extract.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/wrappers.h"
#include "weft/transforms/extend/bodies.h"
#include "weft/transforms/linear.h"
#include "weft/transforms/rules/nested.h"
#include "weft/transforms/rules/prepare_loops.h"

namespace weft::detail {
namespace {

/// Tracing puts each constant in front of its first use.
ir::Program retraced(const ir::Program& program) {
  return trace("a custom rule", evaluator_of(ir::map_nested_programs(program, retraced)),
               program.input_types())
      .program;
}

std::string essence_of(const ir::Program& program) {
  return ir::loose_fingerprint(retraced(ir::eliminate_dead_code(with_jit_inlined(program))));
}

/// What the rules inside the one that is being traced learn about it, once it is done.
struct EnclosingRule {
  std::shared_ptr<bool> is_kept;
};

bool is_linear(const ir::Program& rule, std::int64_t tangents) {
  const std::vector<ir::Type> types = rule.input_types();
  const std::int64_t known = std::ssize(types) - tangents;
  const auto transposed = [&](std::span<const Array> inputs) {
    const auto tangents_of_results = [&](std::span<const Array> unknown) {
      Arrays all = joined(inputs);
      for (std::int64_t i = 0; i < tangents; ++i) {
        if (is_inexact(unknown[i].dtype())) all[known + i] = unknown[i];
      }
      return eval(rule, all);
    };
    return LinearMap::record(tangents_of_results, from(types, known))
        .transpose(each(rule.output_types(), ones_of));
  };
  try {
    trace("a custom rule", transposed, types);
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// Whether a forward rule gets its results from a custom function, which is mostly its own.
bool calls_for_results(const ir::Program& rule) {
  const ir::Program results = ir::with_first_outputs(rule, std::ssize(rule.outputs()) / 2);
  return ir::any_op(ir::eliminate_dead_code(results),
                    [](const ir::Op& op) { return op.is(ir::kCustomJvp); });
}

/// The op then gives the results, and has the effects.
ir::Program only_tangents(const ir::Program& rule) {
  const std::size_t count = rule.outputs().size() / 2;
  const Mask flags = joined(Mask(count, false), Mask(count, true));
  return ir::eliminate_dead_code(
      ir::without_effects(ir::with_outputs(rule, flagged_positions(flags))));
}

ClosedRule traced_rule(const RuleChange& change, bool& is_kept) {
  const TracingRule tracing;
  const auto original = [&] {
    return trace("a custom rule", change.original.function, change.original_inputs.types);
  };
  Traced rule = trace("a custom rule", change.changed, change.inputs.types);
  is_kept =
      change.is_body_kept && rule.captured.empty() && do_the_same(rule.program, original().program);
  CustomRule result = change.original;
  if (change.is_forward && !is_kept) {
    // The op has this very rule for a second derivative, where the call in here has none ready.
    if (result.gives_results && calls_for_results(rule.program)) {
      rule.program = only_tangents(rule.program);
      result.gives_results = false;
    }
    result.may_differ_from_body = true;
    // Forward mode would not notice, and would give a wrong derivative.
    if (!is_linear(rule.program, change.inputs.tangents) &&
        is_linear(original().program, change.original_inputs.tangents)) {
      fail("it would no longer be linear in the tangents");
    }
  }
  result.function = evaluator_of(rule.program);
  return {std::move(result), std::move(rule.captured)};
}

CustomRule failing_rule(const std::string& author, const std::string& reason) {
  return {[=](std::span<const Array>) -> Arrays {
    refuse(
        "{} cannot transform the rule of a custom derivative: {}. To differentiate the function's "
        "body instead, replace the op with what its nested program computes",
        author, reason);
  }};
}

CustomRule deferred_rule(const RuleChange& change, std::shared_ptr<const bool> is_enclosing_kept) {
  const auto function = [=](std::span<const Array> inputs) {
    if (!change.lifetime.expired()) {
      const TracingRule tracing;
      return change.changed(inputs);
    }
    if (change.is_body_kept && (!is_enclosing_kept || *is_enclosing_kept))
      return change.original.function(inputs);
    refuse(
        "{} has ended, and could not transform this rule of a custom derivative ahead of time: it "
        "is that of a higher derivative, or cannot be traced. Take the derivative first, and "
        "transform the result",
        change.author);
  };
  return {function, /*is_self_contained=*/false, change.original.gives_results,
          change.original.may_differ_from_body || !change.is_body_kept};
}

}  // namespace

bool do_the_same(const ir::Program& a, const ir::Program& b) {
  return a.input_types() == b.input_types() && a.output_types() == b.output_types() &&
         essence_of(a) == essence_of(b);
}

RuleInputs rule_inputs(const ir::Op& op, const std::vector<ir::Type>& operands) {
  if (op.is(ir::kCustomLinear)) {
    const std::vector<ir::Type> results = op.result_types(operands);
    return {joined(before(operands, op.as<ir::CustomLinear>().residuals), results),
            std::ssize(results)};
  }
  const auto& params = op.as<ir::CustomJvp>();
  const auto arguments = from(operands, params.constants + params.rule_constants);
  return {joined(from(operands, params.constants), arguments), std::ssize(arguments)};
}

ClosedRule changed_rule(const RuleChange& change) {
  const Scratchpad<EnclosingRule> enclosing;
  if (!change.original.is_self_contained || (change.is_forward && !enclosing.is_outermost()))
    return {deferred_rule(change, enclosing->is_kept), {}};
  if (enclosing.is_outermost()) enclosing->is_kept = std::make_shared<bool>(false);
  try {
    bool is_kept = false;
    ClosedRule rule = traced_rule(change, is_kept);
    if (enclosing.is_outermost()) *enclosing->is_kept = is_kept;
    return rule;
  } catch (const Error& error) {
    return {failing_rule(change.author, error.what()), {}};
  }
}

}  // namespace weft::detail
