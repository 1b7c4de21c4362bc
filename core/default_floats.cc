#include "weft/core/default_floats.h"

#include <algorithm>
#include <utility>

#include "weft/base/large_stack.h"
#include "weft/core/ops/internal.h"
#include "weft/core/trace/recipe.h"
#include "weft/core/trace/replay.h"
#include "weft/ir/wrappers.h"

namespace weft::detail {
namespace {

bool is_chosen_narrow_float(const Array& array) {
  if (is_default(array) || !is_inexact(array.dtype()) || is_double(array.dtype())) return false;
  return !is_single(array.dtype()) || !literal_value(array);
}

/// Whether the same op works on f64. Nested programs and the user's rules have their own types.
bool takes_any_float(const ir::Op& op) {
  return op.programs().empty() && !op.primitive()->user_rules && !op.is(ir::kConvert) &&
         !op.is(ir::kCustomLinear);
}

}  // namespace

Array as_default_without_recipe(Array array) {
  if (is_single(array.dtype())) Access::set_origin(array, true, nullptr);
  return array;
}

Array with_origin_of(Array array, const Array& like) {
  Access::set_origin(array, is_default(like), is_default(like) ? Access::recipe(like) : nullptr);
  return array;
}

Array to_default(const Array& exact) {
  Array result = strict::convert(exact, single_of(exact.dtype()));
  if (is_default(exact)) return result;
  Ingredients value;
  value.add_widened(exact);
  Access::set_origin(result, true, std::move(value).only(result.type()));
  return result;
}

Array to_default(const Array& exact, DType dtype) {
  check_keeps_imaginary_parts(exact.type(), dtype);
  if (dtype == single_of(exact.dtype())) return to_default(exact);
  return made_by(
      strict::convert(as_chosen(exact), c64), {&exact, 1},
      [](std::span<const Array> wide) { return Arrays{strict::convert(wide[0], c128)}; });
}

Array in_double(const Array& array) { return strict::convert(array, double_of(array.dtype())); }

Array made_by(Array result, std::span<const Array> operands, FlatFunction compute) {
  if (is_single(result.dtype())) Ingredients(operands).make({&result, 1}, std::move(compute));
  return result;
}

Array reproducible(Array array, FlatFunction compute) {
  Ingredients().make({&array, 1}, std::move(compute));
  Access::set_origin(array, false, Access::recipe(array));
  return array;
}

void follow_op(const ir::Op& op, std::span<const Array> operands, std::span<Array> results) {
  const auto is_f32 = [](const Array& array) { return is_single(array.dtype()); };
  if (std::ranges::any_of(operands, is_chosen_narrow_float) ||
      std::ranges::none_of(results, is_f32)) {
    return;
  }
  const auto has_no_recipe = [](const Array& x) { return is_default(x) && !Access::recipe(x); };
  if (!takes_any_float(op) || std::ranges::any_of(operands, has_no_recipe)) {
    for (Array& result : results) result = as_default_without_recipe(std::move(result));
    return;
  }
  Ingredients ingredients;
  for (const Array& operand : operands) {
    is_f32(operand) ? ingredients.add_widened(operand) : ingredients.add(operand);
  }
  // A collective needs the interpreter that has its axis, even if no tracer is involved.
  std::move(ingredients)
      .make(
          results, [op](std::span<const Array> wide) { return bind_all(op, wide); },
          op.family() == ir::Family::kCollective ? Level::top() : Level());
  for (Array& result : results) {
    if (!is_f32(result)) result = as_chosen(std::move(result));
  }
}

std::optional<Array> wide_value(const Array& array) {
  if (!has_live_recipe(array)) return std::nullopt;
  const std::shared_ptr<const Recipe>& recipe = Access::recipe(array);
  if (recipe->value.step) *recipe->value.step->has_met_f64 = true;
  // Recipes differ too much to be compiled whole, and other threads may read the shortcut.
  const SiteScope step_by_step(current_site());
  const std::optional<Array> value =
      on_large_stack([&] { return follow_recipe(recipe->shortest()); });
  if (value) recipe->shortcut.get([&] { return recipe_of_value(*value); });
  return value;
}

Array with_wide_value(Array array, const Array& wide) {
  Access::set_origin(array, true, recipe_of_value(wide));
  return array;
}

Mask default_flags(std::span<const Array> arrays) { return each(arrays, is_default); }

Array widen(const Array& array) {
  note_promotion();
  if (!is_default(array)) return in_double(array);
  if (std::optional<Array> value = wide_value(array)) return *std::move(value);
  fail(
      "this {} meets f64, but it was computed in f32, which was only the default, and has lost "
      "digits. Make what it comes from f64, as in zeros(shape, f64) or counts.astype(f64), or "
      "accept the loss with astype(f32)",
      format_as(array.type()));
}

Array widen_on_request(const Array& array) {
  ++meetings().all;
  std::optional<Array> value = is_default(array) ? wide_value(array) : std::nullopt;
  return value ? *std::move(value) : in_double(array);
}

Meetings& meetings() {
  [[gnu::tls_model("initial-exec")]] constinit thread_local Meetings counts;
  return counts;
}

Meetings meetings_since(const Meetings& start) {
  return {meetings().all - start.all, meetings().promotions - start.promotions};
}

Array widen_for(const Meetings& met, const Array& array) {
  return met.promotions > 0 ? widen(array) : widen_on_request(array);
}

void note_promotion() {
  ++meetings().all;
  ++meetings().promotions;
}

}  // namespace weft::detail
