// `eval_shape`: the shapes of a function's result, without its work or its memory.
#pragma once

#include <optional>
#include <span>
#include <utility>

#include "weft/transforms/staging/function.h"

namespace weft {
namespace detail {

Arrays result_placeholders(const FlatFunction& f, std::span<const Array> leaves);

template <class F, class Tuple>
auto eval_shape_at(F& f, const Tuple& arguments, Location location) {
  const CallSite site("eval_shape", location);
  std::optional<ResultOf<F, Tuple>> result;
  const Arrays leaves =
      result_placeholders(flatten_function(f, arguments, result), tree_leaves(arguments));
  return rebuild_like(*result, leaves);
}

}  // namespace detail

/// The tree that `f` would give, with placeholders for its arrays. A placeholder has a shape and a
/// dtype, and `device_put` gives it a sharding. It has no elements, so computing with it throws.
template <class F>
auto eval_shape(F f, Location location = Location::current()) {
  return detail::eval_shape_at(f, detail::Arguments<F>(), location);
}
/// The same for `f(x)`, and for several arguments.
template <class F = detail::UnaryOperation, class X>
auto eval_shape(F f, const X& x, Location location = Location::current()) {
  return detail::eval_shape_at(f, detail::Arguments<F, X>(x), location);
}
template <class F, class X, class Y, class... Rest>
auto eval_shape(F f, const X& x, const Y& y, const Rest&... rest) {
  return detail::eval_shape_at(f, detail::Arguments<F, X, Y, Rest...>(x, y, rest...), Location());
}

}  // namespace weft
