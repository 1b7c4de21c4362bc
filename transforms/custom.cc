#include "weft/transforms/custom.h"

#include <algorithm>
#include <numeric>

#include "weft/base/lists.h"
#include "weft/core/ops/internal.h"
#include "weft/core/trace/intercepts.h"
#include "weft/ir/passes/extract.h"
#include "weft/ir/wrappers.h"
#include "weft/transforms/rules/custom_rule.h"
#include "weft/transforms/rules/nested.h"
#include "weft/transforms/rules/support.h"
#include "weft/transforms/staging/closed_op.h"
#include "weft/transforms/staging/default_arguments.h"

namespace weft::detail {
namespace {

/// Replaces a rule with its trace. It may be needed only after the enclosing trace has ended, and
/// by then the tracers and the C++ variables that it refers to would be gone.
ClosedRule traced_now(FlatFunction rule, std::span<const ir::Type> types) {
  try {
    const TracingRule tracing;
    auto [program, captured] = trace(current_site().operation, rule, types);
    return {{evaluator_of(program), /*is_self_contained=*/true}, std::move(captured)};
  } catch (const Error&) {
    // It may never be needed. If it is, it runs again and throws then.
    return {{std::move(rule)}, {}};
  }
}

/// The values behind the leaves, if only differentiation is tracing them.
std::optional<Arrays> plain_values(std::span<const Array> leaves) {
  // Another interpreter may let go of a value at stop_gradient too, and must still see the
  // function.
  if (!std::ranges::all_of(leaves, is_traced_only_by_jvp)) return std::nullopt;
  // The function and then its rule would run, and an interpreter's state would change twice.
  if (is_under_state()) return std::nullopt;
  Arrays values;
  for (const Array& leaf : leaves) {
    values.push_back(strict::stop_gradient(leaf));
    if (is_tracer(values.back())) return std::nullopt;
  }
  return values;
}

Arrays bind_custom_jvp(const FlatFunction& f, FlatFunction rule, std::span<const Array> leaves) {
  const std::vector<ir::Type> types = types_of(leaves);

  // Where the values are known, nothing of the user's is traced, so C++ can branch on them.
  const std::optional<Arrays> values = plain_values(leaves);
  const Arrays results = values ? f(*values) : Arrays();
  const auto constant = [&](std::span<const Array> /*inputs*/) { return Arrays(results); };
  const Traced primal = trace(current_site().operation, values ? constant : f, types);

  ClosedRule closed;
  closed.rule.function = [rule = std::move(rule), types = primal.program.output_types(),
                          site = current_site()](std::span<const Array> inputs) {
    const SiteScope rule_site(site);
    const Arrays both = rule(inputs);
    const std::int64_t count = std::ssize(both) / 2;
    return joined(conformed(before(both, count), types, "the result from the rule"),
                  conformed_derivatives(from(both, count), types, "the tangent from the rule"));
  };
  if (!TracingRule::is_open() && (!values || std::ranges::any_of(results, is_tracer))) {
    closed = traced_now(std::move(closed.rule.function), joined(types, types));
  }

  // The program ignores what only the rule has captured.
  const Arrays operands = joined(primal.captured, closed.captured, leaves);
  const Mask is_read = joined(Mask(primal.captured.size(), true),
                              Mask(closed.captured.size(), false), Mask(leaves.size(), true));
  const ir::Op op = ir::kCustomJvp(
      {std::ssize(primal.captured), std::ssize(closed.captured), closure_of("rule", closed.rule)});
  return bind_all(op.with_programs({ir::with_inputs(primal.program, types_of(operands),
                                                    flagged_positions(is_read))}),
                  operands);
}

/// The arguments, with the default ones in f64 if another is f64.
Arrays widened_beside_f64(std::span<const Array> leaves) {
  const auto is_f64 = [](const Array& leaf) { return is_double(leaf.dtype()) && !leaf.is_weak(); };
  if (std::ranges::none_of(leaves, is_f64)) return joined(leaves);
  return each(leaves, [](const Array& leaf) {
    if (is_single(leaf.dtype())) note_promotion();
    return is_default(leaf) ? wide_value(leaf).value_or(leaf) : leaf;
  });
}

}  // namespace

Arrays checkpoint_flat(const FlatFunction& f, std::span<const Array> leaves) {
  const CallTrace callee("checkpoint", f, types_of(leaves), default_flags(leaves),
                         CallTrace::Recipes::kKept);
  return callee.call(joined(leaves), callee.default_results(),
                     closed_call(ir::kCheckpoint, callee.traced()));
}

Arrays custom_jvp_flat(const FlatFunction& f, FlatFunction rule, std::span<const Array> leaves) {
  if (std::ranges::none_of(leaves, is_tracer)) return f(leaves);
  const Arrays arguments = widened_beside_f64(leaves);
  // The rule cannot be given further arguments, so inside, a default f32 has no f64 value.
  const Mask defaults = default_flags(arguments);
  Mask default_results;
  const auto marked = [&](std::span<const Array> inputs) {
    Arrays results = f(default_where(joined(inputs), defaults));
    default_results = default_flags(results);
    return each(results, as_chosen);
  };
  const auto marked_rule = [rule = std::move(rule), defaults](std::span<const Array> inputs) {
    return rule(default_where(joined(inputs), defaults));
  };
  Arrays results = bind_custom_jvp(marked, marked_rule, each(arguments, as_chosen));
  return default_where(std::move(results), default_results);
}

FlatFunction rule_from_reverse(std::function<ForwardPass(std::span<const Array>)> forward) {
  return [forward = std::move(forward)](std::span<const Array> inputs) {
    const auto tangents = inputs.subspan(inputs.size() / 2);
    auto [results, residuals, backward] = forward(inputs.first(tangents.size()));

    ClosedRule closed;
    closed.rule.function = [backward = std::move(backward), types = types_of(tangents),
                            site = current_site()](std::span<const Array> leaves) {
      const SiteScope backward_site(site);
      return conformed_derivatives(backward(leaves), types, "the gradient from `backward`");
    };
    if (TracingRule::is_open()) {
      closed = traced_now(std::move(closed.rule.function), types_of(joined(residuals, results)));
    }

    ir::CustomLinear params{
        std::ssize(closed.captured) + std::ssize(residuals),
        each(results, [](const Array& y) { return static_cast<int>(y.dtype()); }),
        each(results, [](const Array& y) { return y.shape(); }),
        closure_of("backward", closed.rule)};
    Arrays linear = bind_all(ir::kCustomLinear(std::move(params)),
                             joined(closed.captured, residuals, tangents));
    for (std::size_t i = 0; i < linear.size(); ++i) linear[i] = weak_like(linear[i], results[i]);
    return joined(results, linear);
  };
}

Arrays gradient_for_each_leaf(const Arrays& gradient, const std::vector<std::size_t>& part_counts,
                              const std::vector<std::size_t>& argument_counts) {
  const std::size_t leaf_count = std::reduce(argument_counts.begin(), argument_counts.end());
  if (gradient.size() == leaf_count) return gradient;
  Mask is_given;
  for (std::size_t i = 0; i < std::min(part_counts.size(), argument_counts.size()); ++i) {
    is_given.insert(is_given.end(), argument_counts[i], part_counts[i] != 0);
  }
  if (part_counts.size() != argument_counts.size() ||
      count_flags(is_given) != std::ssize(gradient)) {
    fail(
        "`backward` gives {} arrays for arguments with {}: return a tuple with a gradient, or "
        "`none`, for each argument",
        gradient.size(), leaf_count);
  }
  return spread(gradient, is_given);
}

}  // namespace weft::detail
