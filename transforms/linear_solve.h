// A linear solve by any method, with the derivatives of the exact solution.
//
// The functions are traced at once and never stored. They may capture anything, also what is being
// differentiated.
#pragma once

#include <functional>
#include <span>
#include <tuple>
#include <type_traits>

#include "weft/transforms/control.h"

namespace weft {

struct LinearSolveOptions {
  /// Whether the operator is its own transpose, so that reverse mode can call `solve` too.
  detail::Flag symmetric = false;
};

namespace detail {

/// From an operator and the leaves of a right-hand side to those of the solution.
using FlatSolver = std::function<Arrays(const FlatFunction& apply, std::span<const Array> b)>;

/// `transposed_solve` may be null.
Arrays linear_solve_flat(const FlatFunction& apply, const Arrays& b, const FlatSolver& solve,
                         const FlatSolver& transposed_solve);

/// `f` as a function of the leaves of a tree like `like`. It refers to both.
template <class F, class T>
FlatFunction on_leaves(F& f, const T& like) {
  return [&](std::span<const Array> leaves) {
    return tree_leaves(call_user(f, std::tuple<T>(with_leaves(like, leaves))));
  };
}

template <class Solve, class T>
FlatSolver solver_on_leaves(Solve& solve, const T& like) {
  return [&](const FlatFunction& apply, std::span<const Array> b) {
    const std::function<T(const T&)> on_trees = [&](const T& v) {
      return with_leaves(like, apply(tree_leaves(v)));
    };
    return tree_leaves(call_user(solve, std::tuple(on_trees, with_leaves(like, b))));
  };
}

}  // namespace detail

/// `solve(apply, b)`, which must be the x with `apply(x) = b` for a linear `apply`. Derivatives in
/// `b` and in what `apply` captures call `solve` again, and never look inside it. Reverse mode
/// calls `transposed_solve` likewise, with the transposed operator.
template <class Apply, class B, class Solve, class TransposedSolve>
  requires(!std::is_same_v<TransposedSolve, LinearSolveOptions>)
auto custom_linear_solve(Apply apply, const B& b, Solve solve, TransposedSolve transposed_solve,
                         Location location = Location::current()) {
  const detail::CallSite site("custom_linear_solve", location);
  const auto like = detail::first_carry<detail::CarryOf<Apply, 0, B>>(b);
  return detail::with_leaves(
      like, detail::linear_solve_flat(detail::on_leaves(apply, like), tree_leaves(like),
                                      detail::solver_on_leaves(solve, like),
                                      detail::solver_on_leaves(transposed_solve, like)));
}

/// Unless the operator is symmetric, reverse mode transposes `solve`, which suits a direct method.
template <class Apply, class B, class Solve>
auto custom_linear_solve(Apply apply, const B& b, Solve solve,
                         const LinearSolveOptions& options = {},
                         Location location = Location::current()) {
  const detail::CallSite site("custom_linear_solve", location);
  const auto like = detail::first_carry<detail::CarryOf<Apply, 0, B>>(b);
  const detail::FlatSolver flat_solve = detail::solver_on_leaves(solve, like);
  return detail::with_leaves(
      like, detail::linear_solve_flat(detail::on_leaves(apply, like), tree_leaves(like), flat_solve,
                                      options.symmetric ? flat_solve : detail::FlatSolver()));
}

}  // namespace weft
