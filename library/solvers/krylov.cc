#include "weft/library/solvers/krylov.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>

#include "weft/library/solvers/gmres.h"
#include "weft/transforms/staging/bind_solve.h"
#include "weft/transforms/staging/posed.h"

namespace weft::detail {
namespace solving {
namespace {

struct Descent {
  Vector x, residual, direction;
  /// The squared lengths of the last two.
  Array residual_squared, direction_squared;
  /// The greatest curvature so far. One that is rounding beside it shows a singular operator.
  Array stiffest, is_singular;
  Array steps;
};

Descent descended(const VectorFunction& apply, const Descent& now) {
  const Vector image = apply(now.direction);
  const Array along = inner(now.direction, image);
  const Array curvature = abs(along) / now.direction_squared;
  const Array stiffest = maximum(now.stiffest, curvature);
  const Array is_singular = !(curvature > now.x.epsilon() * stiffest);

  const Array stride = where(is_singular, 0, ratio(now.residual_squared, along));
  const Vector residual = now.residual - stride * image;
  const Array squared = inner(residual, residual), memory = squared / now.residual_squared;
  return {.x = now.x + stride * now.direction,
          .residual = residual,
          .direction = residual + memory * now.direction,
          .residual_squared = squared,
          .direction_squared = squared + memory * memory * now.direction_squared,
          .stiffest = stiffest,
          .is_singular = is_singular,
          .steps = now.steps + 1};
}

Outcome conjugate_gradients(const VectorFunction& apply, const Vector& b, const Array& tolerance,
                            std::int64_t max_steps) {
  const Array squared = inner(b, b), enough = square(tolerance);
  const auto goes_on = [&](const Descent& now) {
    return now.residual_squared > enough && !now.is_singular && now.steps < max_steps;
  };
  const Descent last =
      iterate(Descent{zeros_as(b), b, b, squared, squared, real(0), flag(false), count(0)}, goes_on,
              std::bind_front(descended, apply));
  return {last.x, last.residual_squared <= enough, last.steps, sqrt(last.residual_squared)};
}

/// That of `cg` is transposed too if it can be, since a nearby operator need not be symmetric.
FlatFunction transposed_operator(Krylov method, const FlatFunction& apply) {
  return [method, apply](std::span<const Array> v) {
    try {
      return transpose_of_square(apply)(v);
    } catch (const Error&) {
      if (method == Krylov::kGmres) throw;
      return apply(v);
    }
  };
}

/// The searches update the residual by linearity, so they would not notice a constant term.
void check_is_linear(const VectorFunction& apply, const Vector& b) {
  const Vector probe = divided(b, largest(b)), image = apply(probe);
  const Array excess = largest(real(2) * apply(real(0.5) * probe) - image);
  bind_all(ir::kCheck({"the operator must be linear, but twice the argument does not give twice "
                       "the result. For another equation, use solvers::root"}),
           Arrays{!(excess > std::pow(b.epsilon(), 0.25) * largest(image))});
}

FlatSolution solve_with(const char* name, Krylov method, const FlatFunction& apply, const Arrays& b,
                        const solvers::Options& options) {
  const RealProblem problem(posed_operator("the operator", apply, b, std::ssize(b)));
  const FlatFunction& forward = problem.function;
  const Vector side{problem.start};
  const LinearLimits defaults = default_linear_limits(side);
  const LinearLimits limits{limits_from(options, side, defaults.max_steps), !options.rtol};
  // `atol` has the scale of b, and says nothing about that of a tangent.
  const LinearLimits for_tangents{
      {limits.rtol > 0 ? limits.rtol : defaults.rtol, 0,
       options.must_converge ? std::max(limits.max_steps, defaults.max_steps) : limits.max_steps},
      true};

  const auto search = [&](std::span<const Array> v) {
    check_is_linear(on_vectors(forward), {joined(v)});
    return tree_leaves(solve_linear(method, on_vectors(forward), {joined(v)}, limits));
  };
  const auto inverse_of = [&](const FlatFunction& linear) {
    return on_arrays([&, linear](const Vector& v) {
      return solve_for_derivative(name, method, on_vectors(linear), v, for_tangents,
                                  options.must_converge);
    });
  };
  const FlatFunction backward = transposed_operator(method, forward);
  const Arrays results =
      bind_linear_solve({search, forward, inverse_of(forward), inverse_of(backward)}, side.leaves);
  return solution_from(name, problem, outcome_from(results), options);
}

}  // namespace

Outcome solve_linear(Krylov method, const VectorFunction& apply, const Vector& b,
                     const LinearLimits& limits) {
  if (b.size() == 0) return solved_at_once(b);
  // In these units no square overflows or vanishes.
  const Array unit = largest(b);
  const Vector scaled = divided(b, unit);
  const Array tolerance = maximum(limits.rtol * length(scaled), ratio(real(limits.atol), unit));
  const Outcome found = method == Krylov::kGmres
                            ? restarted_gmres(apply, scaled, tolerance, limits)
                            : conjugate_gradients(apply, scaled, tolerance, limits.max_steps);
  return {unit * found.x, found.converged, found.steps, unit * found.residual};
}

LinearLimits default_linear_limits(const Vector& b) {
  return {limits_from({}, b, std::max<std::int64_t>(10 * b.size(), 1000)), true};
}

Vector solve_for_derivative(const char* solver, Krylov method, const VectorFunction& apply,
                            const Vector& b, const LinearLimits& limits, bool must_converge) {
  const Outcome outcome = solve_linear(method, apply, b, limits);
  if (!must_converge) return outcome.x;
  check_converged(std::string("the derivative of solvers::") + solver, outcome,
                  "Its linear system may be singular");
  // Reverse mode drops the checks of code that it computes again.
  return where(outcome.converged, real(1), std::numeric_limits<double>::quiet_NaN()) * outcome.x;
}

}  // namespace solving

FlatSolution cg_flat(const FlatFunction& apply, const Arrays& b, const solvers::Options& options) {
  return solving::solve_with("cg", solving::Krylov::kConjugateGradients, apply, b, options);
}

FlatSolution gmres_flat(const FlatFunction& apply, const Arrays& b,
                        const solvers::Options& options) {
  return solving::solve_with("gmres", solving::Krylov::kGmres, apply, b, options);
}

}  // namespace weft::detail
