// Weakness and default f32 across the border of a run, so that `Identity().run(f, 0.1)` promotes
// as `f(0.1)` does.
#include <optional>
#include <utility>

#include "weft/core/default_floats.h"
#include "weft/core/ops/internal.h"
#include "weft/core/trace/recipe.h"
#include "weft/transforms/extend/fallback.h"

namespace weft::detail {
namespace {

bool leads_with(const Unpacked& value, const ir::Type& type) {
  return !value.leaves.empty() && !is_absent(value.leaves[0]) && value.leaves[0].type() == type;
}

/// Leaves like the first, such as a tangent, go along with it.
void set_weakness(Unpacked& value, bool is_weak) {
  const ir::Type type = value.leaves[0].type();
  for (Array& leaf : value.leaves) {
    if (!is_absent(leaf) && leaf.type() == type) Access::set_weak(leaf, is_weak);
  }
}

/// A tracer for the value with f64 in place of f32, or nothing if that is not known.
Arrays wrap_in_f64(const Hooks& hooks, Unpacked value) {
  for (Array& leaf : value.leaves) {
    if (is_absent(leaf) || !is_single(leaf.dtype())) continue;
    const auto convert = [&] { return Arrays{in_double(leaf)}; };
    const std::optional<Array> wide =
        is_default(leaf) ? wide_value(leaf) : Level::of(*Access::node(leaf)).run(convert)[0];
    if (!wide) return {};
    leaf = *wide;
  }
  const Array tracer = hooks.wrap(value);
  return {in_double(tracer)};
}

}  // namespace

bool has_marks(std::span<const Array> leaves) {
  return !leaves.empty() && (leaves[0].is_weak() || is_default(leaves[0]));
}

Array wrap_with_marks(const Hooks& hooks, Unpacked value) {
  if (!leads_with(value, hooks.type_of(value))) return hooks.wrap(value);
  const Array first = value.leaves[0];
  if (first.is_weak()) set_weakness(value, false);
  Array tracer = hooks.wrap(value);
  if (is_default(first) && hooks.interpreter->owns(tracer)) {
    const auto wide = [hooks, value](std::span<const Array>) { return wrap_in_f64(hooks, value); };
    Ingredients().make({&tracer, 1}, wide, Level::top());
  }
  return with_weakness(std::move(tracer), first.is_weak());
}

Unpacked with_marks_of(const Array& array, Unpacked value) {
  if (!leads_with(value, array.type())) return value;
  if (array.is_weak() != value.leaves[0].is_weak()) set_weakness(value, array.is_weak());
  if (!is_default(array) && is_default(value.leaves[0]))
    value.leaves = each(value.leaves, as_chosen);
  return value;
}

}  // namespace weft::detail
