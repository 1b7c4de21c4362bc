#include "weft/transforms/staging/default_arguments.h"

#include <algorithm>
#include <utility>

#include "weft/base/lists.h"
#include "weft/core/trace/watch.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/transforms/make_ir.h"

namespace weft::detail {
namespace {

/// A program gives out at most this much for the sake of its results' recipes.
constexpr std::int64_t kMaxSourceBytes = 64;
constexpr int kMaxSourceOutputs = 16;

std::optional<std::size_t> position_of(const Array& array, const Arrays& arrays) {
  const auto found = std::ranges::find(arrays, Access::node(array), Access::node);
  return found == arrays.end() ? std::nullopt : std::optional<std::size_t>(found - arrays.begin());
}

Mask flagged_only_in(Mask a, const Mask& b) {
  for (std::size_t i = 0; i < a.size(); ++i) a[i] = a[i] && !b[i];
  return a;
}

}  // namespace

DefaultArguments::DefaultArguments(std::span<const Array> tracers, const Mask& defaults,
                                   MakeWide make_wide)
    : arrays_(joined(tracers)), wide_(tracers.size()), make_wide_(std::move(make_wide)) {
  for (const std::int64_t i : flagged_positions(defaults)) {
    const auto wide_argument = [this, i](std::span<const Array> /*none*/) {
      if (is_absent(wide_[i])) wide_[i] = make_wide_(i);
      return is_absent(wide_[i]) ? Arrays() : Arrays{wide_[i]};
    };
    Ingredients().make({&arrays_[i], 1}, wide_argument, Level::top());
  }
}

Arrays default_where(Arrays arrays, const Mask& flags) {
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    Array chosen = as_chosen(std::move(arrays[i]));
    arrays[i] = i < flags.size() && flags[i] ? as_default_without_recipe(std::move(chosen))
                                             : std::move(chosen);
  }
  return arrays;
}

Mask reached_through_f32(const ir::Program& program, const Mask& inputs) {
  Mask is_reached(program.var_count());
  const auto reach = [&](ir::Var var) { is_reached[var] = is_single(program.type(var).dtype); };
  const auto was_reached = [&](ir::Var var) -> bool { return is_reached[var]; };
  std::ranges::for_each(flagged(program.inputs().last(inputs.size()), inputs), reach);
  for (const ir::Equation& equation : program.equations()) {
    if (std::ranges::any_of(equation.inputs, was_reached))
      std::ranges::for_each(equation.outputs, reach);
  }
  return each(program.outputs(), was_reached);
}

CallTrace::CallTrace(const char* name, const FlatFunction& f, std::span<const ir::Type> types,
                     Mask defaults, Recipes recipes)
    : default_arguments_(std::move(defaults)) {
  const auto marked = [&](std::span<const Array> tracers) {
    const DefaultArguments arguments(tracers, default_arguments_, [&](std::size_t i) {
      widened_.push_back(i);
      return add_input_beside(tracers[i], {double_of(types[i].dtype), types[i].shape});
    });
    Arrays results = f(arguments.arrays());
    default_results_ = default_flags(results);
    if (recipes == Recipes::kDropped || count_flags(default_results_) == 0) return results;
    return keep_recipes(std::move(results), arguments);
  };
  const Meetings start = meetings();
  traced_ = trace(name, marked, types);
  met_ = meetings_since(start);
}

Arrays CallTrace::keep_recipes(Arrays results, const DefaultArguments& arguments) {
  Detached detached(results, arguments.arrays());
  Arrays outputs;
  for (const Array& source : detached.sources()) {
    SourceArgument argument = position_of(source, arguments.arrays());
    if (!argument) argument = position_of(source, arguments.wide());
    if (!argument) outputs.push_back(source);
    source_arguments_.push_back(argument);
  }
  const auto is_large = [](const Array& output) { return output.type().bytes() > kMaxSourceBytes; };
  if (count_flags(detached.has_recipe()) == 0 || outputs.size() > kMaxSourceOutputs ||
      std::ranges::any_of(outputs, is_large)) {
    return results;
  }
  detached_ = std::move(detached);
  return joined(results, outputs);
}

ir::Program CallTrace::standalone_program() const {
  const UnwatchedReads own_copies;
  const ir::Program program = with_captures_held(*traced_);
  ir::Rewriter rewriter;
  rewriter.set_location(current_site().location);
  ir::Vars inputs =
      rewriter.add_inputs(before(program.input_types(), std::ssize(default_arguments_)));
  for (const std::size_t i : widened_) {
    inputs.push_back(rewriter.convert(inputs[i], double_of(rewriter.type(inputs[i]).dtype)));
  }
  ir::Vars results = before(rewriter.call(program, inputs), std::ssize(default_results_));
  return std::move(rewriter).finish(std::move(results));
}

bool CallTrace::captures_tracers() const {
  return std::ranges::any_of(traced_->captured, is_tracer) ||
         (detached_ && detached_->needs_outer_interpreter());
}

Mask CallTrace::default_results(const Mask& defaults, bool captures_default_floats) const {
  if (defaults == default_arguments_) return default_results_;
  const auto reached_by = [&](const Mask& inputs) {
    return before(reached_through_f32(traced_->program, inputs), std::ssize(default_results_));
  };
  const Mask chosen_inputs =
      joined(Mask(traced_->captured.size(), !captures_default_floats), inverted(defaults));
  const Mask still_default =
      flagged_only_in(default_results_, reached_by(flagged_only_in(default_arguments_, defaults)));
  const Mask newly_default = flagged_only_in(
      reached_by(flagged_only_in(defaults, default_arguments_)), reached_by(chosen_inputs));
  return either(still_default, newly_default);
}

std::optional<CallTrace::RecipeInputs> CallTrace::recipe_inputs(const Arrays& arguments,
                                                                const Mask& default_results) const {
  if (!detached_ || count_flags(flagged(default_results, detached_->has_recipe())) == 0) return {};
  RecipeInputs inputs;
  for (const std::int64_t i : flagged_positions(detached_->uses_argument())) {
    inputs.wide_arguments.add_widened(arguments[i]);
  }
  inputs.sources =
      each(source_arguments_, [&](SourceArgument i) { return i ? arguments[*i] : Array(); });
  return inputs;
}

Arrays CallTrace::wide_arguments(const Arrays& arguments) const {
  // An enclosing trace that finds this one in a cache has met f64 just as well.
  if (met_.all > 0) ++meetings().all;
  if (met_.promotions > 0) note_promotion();
  return each(widened_, [&](std::size_t i) { return widen_for(met_, arguments[i]); });
}

Arrays CallTrace::operands_for(Arrays arguments, const Arrays& wide) {
  arguments.insert(arguments.end(), wide.begin(), wide.end());
  for (Array& argument : arguments) {
    if (is_default(argument)) argument = as_chosen(std::move(argument));
  }
  return arguments;
}

Arrays CallTrace::results_from(Arrays outputs, const Mask& default_results,
                               std::optional<RecipeInputs> inputs) const {
  const std::size_t count = default_results.size();
  if (inputs) {
    std::size_t next_output = count;
    for (const Array& source : inputs->sources) {
      inputs->wide_arguments.add(is_absent(source) ? outputs[next_output++] : source);
    }
    detached_->attach(outputs, detached_->has_recipe(), inputs->wide_arguments);
  }
  outputs.resize(count);
  for (std::size_t i = 0; i < count; ++i) {
    if (default_results[i] != is_default(outputs[i]))
      Access::set_origin(outputs[i], default_results[i], nullptr);
  }
  return outputs;
}

}  // namespace weft::detail
