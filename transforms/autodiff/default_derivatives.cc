#include "weft/transforms/autodiff/default_derivatives.h"

#include <algorithm>
#include <utility>

#include "weft/transforms/interpreter.h"
#include "weft/transforms/staging/default_arguments.h"

namespace weft::detail {
namespace {

/// A source would be one of differentiation's tracers, which a function in f64 could not be given.
std::optional<Detached> detached_without_sources(std::span<const Array> results,
                                                 std::span<const Array> arguments) {
  if (std::ranges::none_of(results, is_default)) return {};
  Detached detached(results, arguments);
  return detached.sources().empty() ? std::optional(std::move(detached)) : std::nullopt;
}

}  // namespace

std::vector<Dual> jvp_with_defaults(const FlatFunction& f, std::span<const Array> primals,
                                    std::span<const Array> tangents,
                                    const std::function<Array(std::size_t)>& wide_tangent) {
  Mask default_results;
  std::optional<Detached> detached;
  const auto marked = [&](std::span<const Array> tracers) {
    const auto make_wide = [&](std::size_t i) {
      const std::optional<Array> wide = wide_value(primals[i]);
      auto& forward = static_cast<Interpreter<Dual>&>(interpreter_of(tracers[i]));
      return wide ? forward.wrap({*wide, wide_tangent(i)}) : Array();
    };
    std::optional<DefaultArguments> defaults;
    if (std::ranges::any_of(primals, is_default))
      defaults.emplace(tracers, default_flags(primals), make_wide);
    const std::span<const Array> arguments = defaults ? defaults->arrays() : tracers;
    Arrays results = f(arguments);
    if (std::ranges::any_of(results, is_default)) default_results = default_flags(results);
    detached = detached_without_sources(results, arguments);
    return results;
  };
  std::vector<Dual> inputs;
  inputs.reserve(primals.size());
  for (std::size_t i = 0; i < primals.size(); ++i) {
    inputs.push_back({as_chosen(primals[i]), as_chosen(tangents[i])});
  }

  std::vector<Dual> results = jvp_flat(std::ref(marked), std::move(inputs));
  if (default_results.empty()) return results;
  Arrays values =
      default_where(each(results, [](const Dual& y) { return y.primal; }), default_results);
  if (detached) {
    detached->attach(values, detached->has_recipe(),
                     Ingredients(flagged(primals, detached->uses_argument())));
  }
  for (std::size_t i = 0; i < results.size(); ++i) results[i].primal = std::move(values[i]);
  return results;
}

FlatFunction DerivativeRecipes::observed(const FlatFunction& f, bool first_only) {
  return [this, &f, first_only](std::span<const Array> arguments) {
    Arrays results = f(arguments);
    const auto differentiated = std::span(results).first(first_only ? 1 : results.size());
    detached_ = detached_without_sources(differentiated, arguments);
    return results;
  };
}

void DerivativeRecipes::attach(std::span<Array> derivatives, std::span<const Array> inputs,
                               Detached::Transformation derive) const {
  if (!detached_ || count_flags(inverted(detached_->has_recipe())) > 0) return;
  const Mask defaults = default_flags(derivatives);
  const auto derive_wide = [derive = std::move(derive), defaults,
                            is_used = detached_->uses_argument()](
                               const FlatFunction& wide, std::span<const Array> wide_inputs) {
    const auto of_all = [&](std::span<const Array> primals) {
      return wide(flagged(primals, is_used));
    };
    return flagged(derive(of_all, wide_inputs), defaults);
  };
  detached_->attach(derivatives, defaults, Ingredients(inputs), derive_wide);
}

}  // namespace weft::detail
