// Forward and reverse mode at a point: `jvp`, `vjp`, `linearize` and `linear_transpose`.
//
// An array of integers or bools has no derivative. Its tangent is ignored, and comes back as zeros.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/core/bind.h"
#include "weft/core/tree.h"
#include "weft/transforms/staging/function.h"

namespace weft {
namespace detail {

/// The fallback for a function of two arguments. It picks Weft's `pow` in `vjp(pow, x, y)`.
using BinaryOperation = Array (*)(Operand, Operand);

template <class T>
constexpr void check_differentiable() {
  static_assert(holds<T>(Content::kArray | Content::kRefused),
                "The argument to differentiate has no Array in it: declare it, or its members, as "
                "Array and not as a number.");
  static_assert(!holds<T>(Content::kArray) || !holds<T>(Content::kFloat),
                "The argument to differentiate has a float or double in it, which would come back "
                "looking like a derivative: make it an Array or a Static, or pass it separately.");
}

/// The results of `f`, and their derivatives along `tangents`.
std::pair<Arrays, Arrays> push_forward(const FlatFunction& f, std::span<const Array> primals,
                                       std::span<const Array> tangents);

/// A linear function from arrays to arrays, recorded so that it can be run in both directions.
class LinearMap {
 public:
  /// The results of `f`, and its derivative there. With `first_only`, that of the first result.
  static std::pair<Arrays, LinearMap> derivative(const FlatFunction& f,
                                                 std::span<const Array> primals,
                                                 bool first_only = false);
  /// `f` itself, which must be linear, for inputs of these types.
  static LinearMap record(const FlatFunction& f, std::vector<ir::Type> types);

  Arrays apply(std::span<const Array> tangents) const;
  Arrays transpose(std::span<const Array> cotangents) const;

 private:
  struct Output {
    ir::Type type;
    /// If so, the program does not have this output.
    bool is_zero;
  };

  LinearMap(ir::Program program, Arrays residuals, std::vector<ir::Type> input_types,
            std::vector<Output> outputs);

  /// Takes the residuals, then the inputs, and then those of `widened_` again, in f64.
  ir::Program program_;
  Arrays residuals_;
  std::vector<ir::Type> input_types_;
  std::vector<Output> outputs_;
  /// The inputs that are default f32, and whose f64 values the function has used.
  std::vector<std::size_t> widened_;
  /// Whether an operation promoted an array to f64, so that those inputs have f64 gradients.
  bool has_promoted_ = false;
  /// Which primals and which results were default f32.
  std::vector<bool> default_inputs_, default_outputs_;
};

/// One argument stands alone, and several stay a tuple.
template <class... Ts>
auto unwrap_single(std::tuple<Ts...> values) {
  if constexpr (sizeof...(Ts) == 1) {
    return std::get<0>(std::move(values));
  } else {
    return values;
  }
}

/// A function's derivative, from tangents of its arguments to the tangent of its result.
template <class Result, class... Args>
class Pushforward {
 public:
  Pushforward(LinearMap map, std::tuple<Args...> arguments, Result result)
      : map_(std::move(map)),
        arguments_(self_contained(std::move(arguments))),
        result_(self_contained(std::move(result))) {}

  Result operator()(const Args&... tangents, Location location = Location::current()) const {
    const CallSite site("linearize", location);
    const std::tuple<Args...> all(tangents...);
    check_same_structure(arguments_, all);
    return rebuild_like(result_, map_.apply(tree_leaves(all)));
  }

 private:
  LinearMap map_;
  std::tuple<Args...> arguments_;
  Result result_;
};

/// The transpose: from a cotangent of the result to that of the argument, or a tuple of them.
template <class Result, class Tuple>
class Pullback {
 public:
  Pullback(const char* name, LinearMap map, Tuple arguments, Result result)
      : name_(name),
        map_(std::move(map)),
        arguments_(self_contained(std::move(arguments))),
        result_(self_contained(std::move(result))) {}

  auto operator()(const Result& cotangent, Location location = Location::current()) const {
    const CallSite site(name_, location);
    check_same_structure(result_, cotangent);
    return unwrap_single(rebuild_like(arguments_, map_.transpose(tree_leaves(cotangent))));
  }

 private:
  const char* name_;
  LinearMap map_;
  Tuple arguments_;
  Result result_;
};

/// The result of `f` as a tree, and its derivative.
template <class F, class Tuple>
auto derivative_at(F& f, const Tuple& arguments) {
  check_differentiable<Tuple>();
  std::optional<ResultOf<F, Tuple>> result;
  auto [values, map] =
      LinearMap::derivative(flatten_function(f, arguments, result), tree_leaves(arguments));
  return std::pair(rebuild_like(*result, values), std::move(map));
}

template <class F, class Tuple>
auto jvp_at(F& f, const Tuple& arguments, const Tuple& tangents, Location location) {
  check_differentiable<Tuple>();
  const CallSite site("jvp", location);
  check_same_structure(arguments, tangents);
  std::optional<ResultOf<F, Tuple>> result;
  const auto [values, derivatives] = push_forward(flatten_function(f, arguments, result),
                                                  tree_leaves(arguments), tree_leaves(tangents));
  return std::pair(rebuild_like(*result, values), rebuild_like(*result, derivatives));
}

template <class F, class Tuple>
auto vjp_at(F& f, Tuple arguments, Location location) {
  const CallSite site("vjp", location);
  auto [value, map] = derivative_at(f, arguments);
  return std::pair(value, Pullback("vjp", std::move(map), std::move(arguments), value));
}

template <class F, class Tuple>
auto linearize_at(F& f, Tuple arguments, Location location) {
  const CallSite site("linearize", location);
  auto [value, map] = derivative_at(f, arguments);
  return std::pair(value, Pushforward(std::move(map), std::move(arguments), value));
}

template <class F, class Tuple>
auto transpose_at(F& f, Tuple arguments, Location location) {
  check_differentiable<Tuple>();
  const CallSite site("linear_transpose", location);
  std::optional<ResultOf<F, Tuple>> result;
  LinearMap map =
      LinearMap::record(flatten_function(f, arguments, result), types_of(tree_leaves(arguments)));
  return Pullback("linear_transpose", std::move(map), std::move(arguments), std::move(*result));
}

Array stop_gradient_of(const Array& leaf);

}  // namespace detail

/// `{f(x), derivative of f at x along dx}`.
template <class F = detail::UnaryOperation, class X>
  requires(!detail::kIsA<X, std::tuple>)
auto jvp(F f, const X& x, const std::type_identity_t<detail::Carried<X>>& dx,
         Location location = Location::current()) {
  using Tuple = detail::Arguments<F, X>;
  detail::check_differentiable<Tuple>();
  return detail::jvp_at(f, Tuple(x), Tuple(dx), location);
}
/// The same for several arguments, given as two tuples.
template <class F = detail::BinaryOperation, class... Xs, class... Tangents>
auto jvp(F f, const std::tuple<Xs...>& x, const std::tuple<Tangents...>& dx,
         Location location = Location::current()) {
  static_assert(sizeof...(Xs) == sizeof...(Tangents), "Give jvp one tangent for each argument.");
  using Tuple = detail::Arguments<F, Xs...>;
  return detail::jvp_at(f, Tuple(x), Tuple(dx), location);
}

/// `{f(x), pullback}`, where `pullback(dy)` is the gradient of the inner product of `dy` and `f`.
template <class F = detail::UnaryOperation, class X>
auto vjp(F f, const X& x, Location location = Location::current()) {
  return detail::vjp_at(f, detail::Arguments<F, X>(x), location);
}
/// The same for several arguments. The pullback gives a tuple.
template <class F = detail::BinaryOperation, class X, class Y, class... Rest>
auto vjp(F f, const X& x, const Y& y, const Rest&... rest) {
  return detail::vjp_at(f, detail::Arguments<F, X, Y, Rest...>(x, y, rest...), Location());
}

/// `{f(x), derivative}`, where `derivative(dx)` is what `jvp` gives, without running `f` again.
template <class F = detail::UnaryOperation, class X>
auto linearize(F f, const X& x, Location location = Location::current()) {
  return detail::linearize_at(f, detail::Arguments<F, X>(x), location);
}
/// The same for several arguments. The derivative takes a tangent for each.
template <class F = detail::BinaryOperation, class X, class Y, class... Rest>
auto linearize(F f, const X& x, const Y& y, const Rest&... rest) {
  return detail::linearize_at(f, detail::Arguments<F, X, Y, Rest...>(x, y, rest...), Location());
}

/// The transpose of the linear function `f`. Only the shapes and dtypes of `x` matter.
template <class F = detail::UnaryOperation, class X>
auto linear_transpose(F f, const X& x, Location location = Location::current()) {
  return detail::transpose_at(f, detail::Arguments<F, X>(x), location);
}
/// The same for several arguments. The transpose gives a tuple.
template <class F = detail::BinaryOperation, class X, class Y, class... Rest>
auto linear_transpose(F f, const X& x, const Y& y, const Rest&... rest) {
  return detail::transpose_at(f, detail::Arguments<F, X, Y, Rest...>(x, y, rest...), Location());
}

/// The same values, which differentiation treats as constants.
template <class T>
detail::Carried<T> stop_gradient(const T& tree, Location location = Location::current()) {
  const detail::CallSite site("stop_gradient", location);
  return detail::map_leaves(detail::Carried<T>(tree), detail::stop_gradient_of);
}

}  // namespace weft
