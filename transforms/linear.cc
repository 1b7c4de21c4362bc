#include "weft/transforms/linear.h"

#include "weft/transforms/rules.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

/// A tangent or cotangent from the user, as an array of exactly `type`.
Array conform(const char* kind, const Array& given, const ir::Type& type) {
  const ir::Type& actual = given.type(current_site().location);
  const bool converts = given.is_weak() || !is_float(type.dtype);
  if (actual.shape != type.shape || (actual.dtype != type.dtype && !converts)) {
    fail("the {} of {} must have that shape and dtype, but is {}", kind, format_as(type),
         format_as(actual));
  }
  return strict::convert(given, type.dtype);
}

std::vector<Dual> zip(std::span<const Array> primals, std::span<const Array> tangents) {
  std::vector<Dual> duals;
  duals.reserve(primals.size());
  for (std::size_t i = 0; i < primals.size(); ++i) duals.push_back({primals[i], tangents[i]});
  return duals;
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
  std::vector<Dual> inputs = zip(primals, tangents);
  for (auto& [x, dx] : inputs) {
    // A bare number has no dtype of its own to insist on.
    if (x.is_weak() && is_float(dx.dtype(current_site().location))) dx = with_weakness(dx, true);
    dx = conform("tangent", dx, x.type(current_site().location));
  }
  Arrays values, derivatives;
  for (const auto& [y, dy] : jvp_flat(f, std::move(inputs))) {
    values.push_back(y);
    derivatives.push_back(or_zeros(dy, y.type()));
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
  const auto tangents_of_results = [&](std::span<const Array> tangents) {
    Arrays results;
    for (auto& [y, dy] : jvp_flat(f, zip(primals, tangents))) {
      if (!first_only || values.empty()) results.push_back(or_zeros(dy, y.type()));
      values.push_back(std::move(y));
    }
    return results;
  };
  LinearMap map = record(tangents_of_results, types_at_site(primals));
  return {std::move(values), std::move(map)};
}

Arrays LinearMap::apply(std::span<const Array> tangents) const {
  Arrays inputs = residuals_;
  for (std::size_t i = 0; i < tangents.size(); ++i) {
    inputs.push_back(conform("tangent", tangents[i], input_types_[i]));
  }
  const Arrays computed = eval(program_, inputs);
  auto next = computed.begin();
  Arrays results;
  for (const auto& [type, is_zero] : outputs_)
    results.push_back(is_zero ? zeros_of(type) : *next++);
  return results;
}

Arrays LinearMap::transpose(std::span<const Array> cotangents) const {
  Arrays seeds;
  for (std::size_t i = 0; i < cotangents.size(); ++i) {
    Array seed = conform("cotangent", cotangents[i], outputs_[i].type);
    if (!outputs_[i].is_zero) seeds.push_back(std::move(seed));
  }
  Arrays inputs = residuals_;
  inputs.resize(program_.inputs().size());
  const Arrays computed = transpose_flat(program_, inputs, seeds);
  Arrays results;
  for (std::size_t i = 0; i < input_types_.size(); ++i) {
    results.push_back(or_zeros(computed[residuals_.size() + i], input_types_[i]));
  }
  return results;
}

Array stop_gradient_of(const Array& leaf) {
  if (!is_float(leaf.dtype(current_site().location)) || (is_eager() && !is_tracer(leaf)))
    return leaf;
  return weak_like(bind_one(ir::kStopGradient, {leaf}), leaf);
}

}  // namespace weft::detail
