// Solvers for linear and nonlinear equations, minima, fits and differential equations.
//
// The unknown is any tree of floats. The function is traced at once and never stored, and the
// result has derivatives of any order, in both modes, in all that the function captures.
#pragma once

#include <optional>
#include <span>
#include <tuple>
#include <utility>

#include "weft/transforms/linear_solve.h"

namespace weft::solvers {

/// The defaults depend on the solver and the dtype. docs/solvers.md lists them.
struct Options {
  /// For `cg` and `gmres`, a bound on the residual as a part of the right-hand side. For the
  /// others, on the step as a part of the unknown.
  std::optional<double> rtol = {};
  /// A residual this small is enough too. For `minimize` that is the gradient.
  std::optional<double> atol = {};
  detail::OptionalInteger max_steps = none;
  /// Whether a solver that does not converge throws. If not, it gives its last estimate.
  detail::Flag must_converge = true;
};

template <class T>
struct Solution {
  T value;
  /// One bool, and one i32.
  Array converged, steps;
};

struct OdeOptions {
  /// Each step's error stays below atol + rtol * |y|.
  std::optional<double> rtol = {}, atol = {};
  /// For all times together. It reserves no memory.
  detail::OptionalInteger max_steps = none;
  /// Whether to use an implicit method, whose steps are not held back by fast modes.
  detail::Flag stiff = false;
  /// Whether it throws if it cannot reach a time. If not, the rows from there on are NaN.
  detail::Flag must_converge = true;
};

}  // namespace weft::solvers

namespace weft::detail {

using FlatSolution = solvers::Solution<Arrays>;

FlatSolution cg_flat(const FlatFunction& apply, const Arrays& b, const solvers::Options& options);
FlatSolution gmres_flat(const FlatFunction& apply, const Arrays& b,
                        const solvers::Options& options);
FlatSolution root_flat(const FlatFunction& f, const Arrays& start, const solvers::Options& options);
FlatSolution minimize_flat(const FlatFunction& f, const Arrays& start,
                           const solvers::Options& options);
FlatSolution least_squares_flat(const FlatFunction& residuals, const Arrays& start,
                                const solvers::Options& options);
/// `f` takes the leaves and then the time.
Arrays odeint_flat(const FlatFunction& f, const Arrays& y0, const Array& times,
                   const solvers::OdeOptions& options);

template <class F, class Start>
auto solve_on_leaves(const Site& site, decltype(root_flat)* solver, F& f, const Start& start,
                     const solvers::Options& options) {
  using T = CarryOf<F, 0, Start>;
  const CallSite call(site.operation, site.location);
  const T like = first_carry<T>(start);
  const FlatSolution flat = solver(on_leaves(f, like), tree_leaves(like), options);
  return solvers::Solution<T>{with_leaves(like, flat.value), flat.converged, flat.steps};
}

}  // namespace weft::detail

namespace weft::solvers {

/// The x with `apply(x) = b` by conjugate gradients, for a linear `apply` that is symmetric and
/// definite.
template <class Apply, class B = detail::Parameter<Apply, 0>>
auto cg(Apply apply, const B& b, const Options& options = {},
        Location location = Location::current()) {
  return detail::solve_on_leaves({"cg", location}, detail::cg_flat, apply, b, options);
}

/// The same for any linear `apply`, by restarted GMRES.
template <class Apply, class B = detail::Parameter<Apply, 0>>
auto gmres(Apply apply, const B& b, const Options& options = {},
           Location location = Location::current()) {
  return detail::solve_on_leaves({"gmres", location}, detail::gmres_flat, apply, b, options);
}

/// An x with `f(x) = 0`, by Newton's method in a trust region. `f` gives as many numbers as x has.
template <class F = detail::UnaryOperation, class Start = detail::Parameter<F, 0>>
auto root(F f, const Start& start, const Options& options = {},
          Location location = Location::current()) {
  return detail::solve_on_leaves({"root", location}, detail::root_flat, f, start, options);
}

/// A local minimum of the scalar `f`, by L-BFGS.
template <class F = detail::UnaryOperation, class Start = detail::Parameter<F, 0>>
auto minimize(F f, const Start& start, const Options& options = {},
              Location location = Location::current()) {
  return detail::solve_on_leaves({"minimize", location}, detail::minimize_flat, f, start, options);
}

/// A local minimum of the sum of the squares of the tree `residuals(x)`, by Levenberg-Marquardt.
template <class Residuals, class Start = detail::Parameter<Residuals, 0>>
auto least_squares(Residuals residuals, const Start& start, const Options& options = {},
                   Location location = Location::current()) {
  return detail::solve_on_leaves({"least_squares", location}, detail::least_squares_flat, residuals,
                                 start, options);
}

/// Solves dy/dt = `f(y, t)` from `y0` at `times[0]`. Each leaf of the result has a row for each of
/// the times, which must be sorted, upwards or downwards.
template <class F, class Start = detail::Parameter<F, 0>>
auto odeint(F f, const Start& y0, const Array& times, const OdeOptions& options = {},
            Location location = Location::current()) {
  using T = detail::CarryOf<F, 0, Start>;
  const detail::CallSite site("odeint", location);
  const T like = detail::first_carry<T>(y0);
  const auto flat = [&](std::span<const Array> leaves) {
    std::tuple<T, Array> arguments(detail::with_leaves(like, leaves), leaves.back());
    return tree_leaves(detail::call_user(f, std::move(arguments)));
  };
  return detail::with_leaves(like, detail::odeint_flat(flat, tree_leaves(like), times, options));
}

}  // namespace weft::solvers
