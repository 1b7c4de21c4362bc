#include "weft/transforms/check_rules.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "weft/core/execute/executable.h"
#include "weft/ir/eval/evaluate.h"
#include "weft/ir/eval/storage.h"
#include "weft/ir/wrappers.h"
#include "weft/transforms/check_grads.h"
#include "weft/transforms/extend/probes.h"
#include "weft/transforms/rewrite.h"
#include "weft/transforms/rules/nested.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

constexpr int kBatchSize = 3;

bool uses(const ir::Program& program, const ir::Primitive& primitive) {
  bool is_used = false;
  ir::walk(program, [&](const ir::Equation& equation, const ir::Program& /*owner*/) {
    is_used = is_used || equation.op.is(primitive);
  });
  return is_used;
}

bool has_floats(std::span<const Array> arrays) {
  return std::ranges::any_of(arrays,
                             [](const Array& x) { return is_inexact(x.dtype()) && x.size() > 0; });
}

Arrays on_reference_evaluator(const ir::Program& program, std::span<const Array> inputs) {
  const auto data = each(inputs, host_data);
  const std::vector<ir::Type> types = program.output_types();
  const auto storage = each(types, ir::allocate_storage);
  std::vector<ir::View> operands, results;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    operands.push_back({inputs[i].type(), const_cast<void*>(data[i].get())});
  for (std::size_t i = 0; i < types.size(); ++i) results.push_back({types[i], storage[i].get()});
  ir::evaluate(program, operands, results);
  return each(results, [](const ir::View& y) { return copy_from_host(y.type, y.data); });
}

/// The sum of the products, and the sum of their magnitudes, which bounds its rounding.
std::pair<double, double> inner_product(std::span<const Array> cotangents,
                                        std::span<const Array> tangents) {
  const Numbers x = floats_of_cotangents(cotangents), y = floats_of(tangents);
  double sum = 0, magnitude = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    sum += x[i] * y[i];
    magnitude = std::hypot(magnitude, x[i] * y[i]);
  }
  return {sum, magnitude};
}

class RuleChecker {
 public:
  RuleChecker(const FlatFunction& f, std::span<const Array> arguments,
              const CheckRulesOptions& options)
      : f_(f), arguments_(arguments), results_(f(arguments)), options_(options) {}

  void check_jit() const {
    const auto [program, captured] = trace("check_rules", f_, types_of(arguments_));
    const Arrays inputs = joined(captured, arguments_);
    const Arrays compiled = compile(program)->run(inputs, {});
    const char* verdict = "the function is not pure, or acts otherwise when it is traced";
    compare("jit", compiled, "a call op by op", results_, verdict);
    if (uses(program, ir::kPmap)) return;
    compare("jit", compiled, "the reference evaluator", on_reference_evaluator(program, inputs),
            "an expand rule and its host rule disagree");
  }

  void check_jvp() const {
    if (is_differentiable() && has_forward_mode()) check_by_finite_differences("fwd");
  }

  /// The transpose of J satisfies <transpose(J) dy, dx> = <dy, J dx>, up to rounding.
  void check_transpose() {
    if (!is_differentiable()) return;
    if (!has_forward_mode()) return check_by_finite_differences("rev");
    const Arrays dx = directions_.like(arguments_), dy = directions_.like(results_);
    const auto [forward, forward_size] = inner_product(dy, push_forward(f_, arguments_, dx).second);
    const auto [reverse, reverse_size] =
        inner_product(LinearMap::derivative(f_, arguments_).second.transpose(dy), dx);
    if (std::abs(forward - reverse) <= tolerance() * std::max(forward_size, reverse_size)) return;
    fail(
        "<vjp(dy), dx> is {:.8g} where <dy, jvp(dx)> is {:.8g}: a transpose rule is wrong, or a "
        "jvp rule is not linear in its tangents",
        reverse, forward);
  }

  void check_vmap() {
    if (arguments_.empty()) return;
    std::vector<Arrays> rows;
    for (int row = 0; row < kBatchSize; ++row) rows.push_back(nearby_arguments(row));
    check_vmap(rows, Mask(arguments_.size(), true));
    for (std::size_t i = 0; i < arguments_.size() && arguments_.size() > 1; ++i) {
      Mask only(arguments_.size());
      only[i] = true;
      check_vmap(rows, only);
    }
  }

 private:
  void check_vmap(std::vector<Arrays> rows, const Mask& mapped) const {
    Arrays inputs = joined(arguments_);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (mapped[i]) {
        inputs[i] = stack(each(rows, [&](const Arrays& row) { return row[i]; }));
      } else {
        for (Arrays& row : rows) row[i] = arguments_[i];
      }
    }
    const Arrays batch = run_on_all_rows(f_, as_batched(inputs, mapped), {kBatchSize, ""});
    for (int row = 0; row < kBatchSize; ++row) {
      compare("vmap", each(batch, [&](const Array& y) { return y[row]; }), "a loop over the rows",
              f_(rows[row]), "a batch rule is wrong");
    }
  }

  /// Floats change by a few percent and keep their signs, and other elements only trade places, so
  /// that the arguments stay where the function is defined.
  Arrays nearby_arguments(int row) {
    Arrays nearby = directions_.like(arguments_);
    for (std::size_t i = 0; i < nearby.size(); ++i) {
      const Array& x = arguments_[i];
      nearby[i] = is_inexact(x.dtype()) ? x + where(x == 0, 1, x) * abs(nearby[i]) * (row / 32.0)
                                        : roll(x, row);
    }
    return nearby;
  }

  bool is_differentiable() const { return has_floats(arguments_) && has_floats(results_); }

  /// A `custom_vjp` has only reverse mode.
  bool has_forward_mode() const {
    const auto forward = [&](std::span<const Array> x) { return push_forward(f_, x, x).second; };
    return !uses(trace("check_rules", forward, types_of(arguments_)).program, ir::kCustomLinear);
  }

  void check_by_finite_differences(const char* mode) const {
    check_grads_flat(f_, arguments_,
                     {.modes = {mode}, .atol = options_.tolerance, .rtol = options_.tolerance});
  }

  double tolerance() const {
    return options_.tolerance.value_or(std::sqrt(coarsest_spacing(joined(arguments_, results_))));
  }

  void compare(const char* name, const Arrays& actual, const char* reference,
               const Arrays& expected, const char* verdict) const {
    if (types_of(actual) != types_of(expected))
      fail("{} gives other types than {}: {}", name, reference, verdict);
    for (std::size_t i = 0; i < actual.size(); ++i) {
      if (const auto at = first_difference(actual[i], expected[i], tolerance())) {
        fail("{} gives {} where {} gives {}, at element {} of result {}: {}", name,
             format_as(ravel(actual[i])[*at]), reference, format_as(ravel(expected[i])[*at]), *at,
             i, verdict);
      }
    }
  }

  const FlatFunction& f_;
  std::span<const Array> arguments_;
  Arrays results_;
  const CheckRulesOptions& options_;
  Directions directions_;
};

}  // namespace

void check_rules_flat(const FlatFunction& f, std::span<const Array> arguments,
                      const CheckRulesOptions& options) {
  if (options.checks.empty()) fail(R"(checks is empty: give "jit", "jvp", "transpose" or "vmap")");
  if (options.tolerance && !(*options.tolerance >= 0))
    fail("tolerance is {}, and must not be negative", *options.tolerance);
  if (std::ranges::any_of(arguments, is_absent)) throw_empty_array(current_site().location);
  const auto checks = each(options.checks, [](const std::string& name) {
    return choose("checks", name, {"jit", "jvp", "transpose", "vmap"});
  });
  RuleChecker checker(f, arguments, options);
  for (const int check : checks) {
    if (check == 0) checker.check_jit();
    if (check == 1) checker.check_jvp();
    if (check == 2) checker.check_transpose();
    if (check == 3) checker.check_vmap();
  }
}

}  // namespace weft::detail
