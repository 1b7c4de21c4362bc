#include "weft/transforms/linear.h"

#include "weft/transforms/autodiff/default_derivatives.h"
#include "weft/transforms/rules/support.h"
#include "weft/transforms/rules/tables.h"
#include "weft/transforms/staging/default_arguments.h"

namespace weft::detail {
namespace {

/// A tangent or cotangent from the user, as an array of exactly `type`.
Array conform(const char* kind, const Array& given, const ir::Type& type) {
  const ir::Type& actual = given.type(current_site().location);
  const bool converts = given.is_weak() || !is_inexact(type.dtype) ||
                        (is_default(given) && type.dtype == double_of(actual.dtype));
  if (actual.shape != type.shape || (actual.dtype != type.dtype && !converts)) {
    fail("the {} of {} must have that shape and dtype, but is {}", kind, format_as(type),
         format_as(actual));
  }
  return is_double(type.dtype) ? promote_to(given, type.dtype)
                               : as_chosen(strict::convert(given, type.dtype));
}

/// Whether none of the tangents or cotangents is a float that the user chose.
bool are_default_or_weak(std::span<const Array> seeds) {
  return std::ranges::all_of(seeds, [](const Array& seed) {
    return is_default(seed) || seed.is_weak() || !is_inexact(seed.dtype());
  });
}

std::vector<ir::Type> types_at_site(std::span<const Array> arrays) {
  std::vector<ir::Type> types;
  types.reserve(arrays.size());
  for (const Array& array : arrays) types.push_back(array.type(current_site().location));
  return types;
}

}  // namespace

std::pair<Arrays, Arrays> push_forward(const FlatFunction& f, std::span<const Array> primals,
                                       std::span<const Array> tangents) {
  // A default f32 meets f64 in its own tangent.
  for (std::size_t i = 0; i < primals.size(); ++i) {
    const DType dtype = tangents[i].dtype(current_site().location);
    if (!is_default(primals[i]) || dtype != double_of(primals[i].dtype()) || tangents[i].is_weak())
      continue;
    Arrays widened(primals.begin(), primals.end());
    widened[i] = widen(primals[i]);
    return push_forward(f, widened, tangents);
  }
  Arrays conforming;
  for (std::size_t i = 0; i < primals.size(); ++i) {
    // A bare number has no dtype of its own to insist on.
    const bool yields =
        primals[i].is_weak() && is_inexact(tangents[i].dtype(current_site().location));
    conforming.push_back(conform("tangent", yields ? with_weakness(tangents[i], true) : tangents[i],
                                 primals[i].type(current_site().location)));
  }
  const auto wide_tangent = [&](std::size_t i) {
    return promote_to(tangents[i], double_of(primals[i].dtype()));
  };
  DerivativeRecipes recipes;
  Arrays values, derivatives;
  for (const auto& [y, dy] :
       jvp_with_defaults(recipes.observed(f), primals, conforming, wide_tangent)) {
    values.push_back(y);
    derivatives.push_back(unborrowed(as_chosen(or_zeros(dy, y.type()))));
  }
  if (std::ranges::any_of(values, is_default) && are_default_or_weak(tangents)) {
    derivatives = default_where(std::move(derivatives), default_flags(values));
    Arrays inputs = joined(primals, conforming);
    for (const std::int64_t i : flagged_positions(default_flags(primals))) {
      inputs[primals.size() + i] = to_default(tangents[i], primals[i].dtype());
    }
    recipes.attach(derivatives, inputs, [](const FlatFunction& wide, std::span<const Array> both) {
      return push_forward(wide, both.first(both.size() / 2), both.last(both.size() / 2)).second;
    });
  }
  return {std::move(values), std::move(derivatives)};
}

LinearMap::LinearMap(ir::Program program, Arrays residuals, std::vector<ir::Type> input_types,
                     std::vector<Output> outputs)
    : program_(std::move(program)),
      residuals_(std::move(residuals)),
      input_types_(std::move(input_types)),
      outputs_(std::move(outputs)) {}

LinearMap LinearMap::record(const FlatFunction& f, std::vector<ir::Type> types) {
  auto [known, rest] = partial_flat(f, Arrays(types.size()), types, {});
  std::vector<Output> outputs;
  auto unknown = rest.program.outputs().begin();
  // What a linear function gives without looking at its inputs can only be zero.
  for (const Array& value : known) {
    outputs.push_back(is_absent(value) ? Output{rest.program.type(*unknown++), false}
                                       : Output{value.type(), true});
  }
  return {std::move(rest.program), std::move(rest.captured), std::move(types), std::move(outputs)};
}

std::pair<Arrays, LinearMap> LinearMap::derivative(const FlatFunction& f,
                                                   std::span<const Array> primals,
                                                   bool first_only) {
  // With the primals known and the tangents unknown, forward mode computes the values at once, and
  // leaves a record of what it does to the tangents.
  Arrays values;
  std::vector<std::size_t> widened;
  const auto tangents_of_results = [&](std::span<const Array> tangents) {
    const auto wide_tangent = [&](std::size_t i) {
      widened.push_back(i);
      return add_unknown_beside(tangents[i], {double_of(tangents[i].dtype()), tangents[i].shape()});
    };
    Arrays results;
    for (auto& [y, dy] : jvp_with_defaults(f, primals, tangents, wide_tangent)) {
      if (!first_only || values.empty()) results.push_back(or_zeros(dy, y.type()));
      values.push_back(std::move(y));
    }
    return results;
  };
  const Meetings start = meetings();
  LinearMap map = record(std::ref(tangents_of_results), types_at_site(primals));
  map.widened_ = std::move(widened);
  map.has_promoted_ = meetings_since(start).promotions > 0;
  if (std::ranges::any_of(values, is_default)) {
    map.default_inputs_ = default_flags(primals);
    map.default_outputs_ = before(default_flags(values), std::ssize(map.outputs_));
  }
  return {std::move(values), std::move(map)};
}

Arrays LinearMap::apply(std::span<const Array> tangents) const {
  Arrays inputs = residuals_;
  for (std::size_t i = 0; i < tangents.size(); ++i) {
    inputs.push_back(conform("tangent", tangents[i], input_types_[i]));
  }
  for (const std::size_t i : widened_) {
    const DType wide = double_of(input_types_[i].dtype);
    inputs.push_back(has_promoted_ ? promote_to(tangents[i], wide) : tangents[i].astype(wide));
  }
  const Arrays computed = eval(program_, inputs);
  auto next = computed.begin();
  Arrays results;
  for (const auto& [type, is_zero] : outputs_)
    results.push_back(is_zero ? zeros_of(type) : unborrowed(*next++));
  return are_default_or_weak(tangents) ? default_where(std::move(results), default_outputs_)
                                       : results;
}

Arrays LinearMap::transpose(std::span<const Array> cotangents) const {
  Arrays seeds;
  for (std::size_t i = 0; i < cotangents.size(); ++i) {
    Array seed = conform("cotangent", cotangents[i], outputs_[i].type);
    if (!outputs_[i].is_zero) seeds.push_back(std::move(seed));
  }
  Arrays inputs(program_.inputs().size());
  std::ranges::copy(residuals_, inputs.begin());
  const Arrays computed = transpose_flat(program_, inputs, seeds);
  Arrays results;
  for (std::size_t i = 0; i < input_types_.size(); ++i) {
    const Array& cotangent = computed[residuals_.size() + i];
    results.push_back(unborrowed(as_chosen(or_zeros(cotangent, input_types_[i]))));
  }
  if (count_flags(default_outputs_) == std::ssize(outputs_) && are_default_or_weak(cotangents)) {
    results = default_where(std::move(results), default_inputs_);
  }
  for (std::size_t k = 0; k < widened_.size(); ++k) {
    const std::size_t i = widened_[k], place = residuals_.size() + input_types_.size() + k;
    if (is_absent(computed[place])) continue;
    const Array& narrow = computed[residuals_.size() + i];
    const Array total =
        add_tangents(computed[place], is_absent(narrow) ? narrow : in_double(narrow));
    results[i] = has_promoted_ ? total : strict::convert(total, input_types_[i].dtype);
  }
  return results;
}

Array stop_gradient_of(const Array& leaf) {
  if (!is_inexact(leaf.dtype(current_site().location)) || (is_eager() && !is_tracer(leaf))) {
    return unborrowed(leaf);
  }
  return weak_like(bind_one(ir::kStopGradient, {leaf}), leaf);
}

}  // namespace weft::detail
