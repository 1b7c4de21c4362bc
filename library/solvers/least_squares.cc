// Levenberg-Marquardt: Gauss-Newton steps, which a damping shortens while they predict badly.
//
// Each unknown is measured by how much it moves the residuals, so their units do not matter. The
// normal equations are in f64. Their rounding only slows the search, since the gradient is exact.
#include <algorithm>
#include <cmath>
#include <limits>

#include "weft/library/linalg.h"
#include "weft/library/solvers/derivatives.h"
#include "weft/transforms/staging/posed.h"

namespace weft::detail {
namespace solving {
namespace {

constexpr std::int64_t kDefaultSteps = 10'000, kMostIdleSteps = 100;
/// The Jacobian is stored if it has few columns, or else not too many columns and elements.
constexpr std::int64_t kFewUnknowns = 64, kMostDenseUnknowns = 2048, kMostDenseElements = 1 << 24;
constexpr double kFirstDamping = 1e-3, kMostDamping = 1e30;

struct Fit {
  Vector x;
  /// Half the sum of the squared residuals.
  Array cost;
  /// The gradient of the residuals' length. That of the cost could leave the range of f32.
  Vector slope;
  /// The lengths of the Jacobian's columns, and its Gram matrix, which is empty unless it is
  /// stored.
  Vector lengths;
  Array gram;

  Array residual() const { return sqrt(2 * cost); }
  /// The derivative of the cost along a step.
  Array rise_along(const Vector& step) const { return residual() * wide_inner(slope, step); }
  Vector scaled_gradient(const Vector& scales) const {
    return residual() * over_each(slope, scales);
  }
};

struct Problem {
  VectorFunction residuals;
  bool is_dense;

  Fit fit_at(const Vector& x) const {
    if (!is_dense) {
      const Linearised at = linearised(residuals, x);
      const Vector probe = irregular(x);
      return {x, wide_inner(at.value, at.value) / 2,
              at.transposed_times(divided(at.value, length(at.value))),
              ratio(length(at.times(probe)), length(probe)) * ones_as(x), zeros_of({f64, {0, 0}})};
    }
    const DenseDerivative at = dense_derivative(residuals, x);
    const Array r = strict::convert(at.value, f64), slopes = strict::convert(at.slopes, f64);
    const Array gram = matmul(slopes, slopes.T());
    return {x, sum(r * r) / 2, unravelled(ratio(matmul(slopes, r), sqrt(sum(r * r))), x),
            unravelled(sqrt(diagonal(gram)), x), gram};
  }

  /// The step in units of 1 / `scales`.
  Vector scaled_step(const Fit& fit, const Vector& scales, const Array& damping) const {
    const Vector side = real(-1) * fit.scaled_gradient(scales);
    if (is_dense) {
      const Array units = 1 / ravelled(scales, f64);
      const Array matrix = fit.gram * outer(units, units) + damping * eye(units.size(), f64);
      return unravelled(linalg::solve(matrix, ravelled(side, f64)), side);
    }
    const Linearised at = linearised(residuals, fit.x);
    const auto apply = [&](const Vector& v) {
      return over_each(at.transposed_times(at.times(over_each(v, scales))), scales) + damping * v;
    };
    // Any iterate lowers the model, so a rough one will do.
    const LinearLimits limits{{1e-3, 0, default_linear_limits(side).max_steps}, true};
    return solve_linear(Krylov::kConjugateGradients, apply, side, limits).x;
  }
};

struct Search {
  Fit fit;
  /// The step to try next, and the fall of the cost that it promises.
  Vector scales, step;
  Array promised;
  /// The damping, and the factor by which it grows if that step fails.
  Array damping, growth;
  /// The cost when it last fell by more than rounding blurs, and the steps since.
  Array record, idle_steps;
  Array steps, converged, has_ended;
};

/// The fall of the cost as a part of the promised one. Where rounding blurs the costs, the
/// gradients at both ends give it.
Array gain_of(const Search& now, const Fit& tried) {
  const Array fall = now.fit.cost - tried.cost;
  const Array by_slopes = -(now.fit.rise_along(now.step) + tried.rise_along(now.step)) / 2;
  const Array is_blurred = abs(fall) < std::sqrt(now.step.epsilon()) * now.fit.cost;
  return ratio(where(is_blurred, by_slopes, fall), now.promised);
}

/// Whether some unknown has all but lost its effect, as a rate does that has become huge. There is
/// no way back from such a plateau, so shorter steps are tried first.
Array leaps_onto_plateau(const Search& now, const Fit& tried) {
  const auto lost = [](const Array& before, const Array& after) { return after < 0.01 * before; };
  return largest(tree_map(lost, now.fit.lengths, tried.lengths)) > 0 && now.growth < 1000;
}

/// A scale follows its column's length at once if that grows, and slowly if it shrinks.
Vector rescaled(const Vector& scales, const Vector& lengths) {
  const auto follow = [](const Array& scale, const Array& now) {
    return where(now > 0, maximum(0.9 * scale, now), where(scale > 0, scale, 1));
  };
  return tree_map(follow, scales, lengths);
}

Search advanced(const Problem& problem, const Limits& limits, const Vector& start,
                const Search& now) {
  const double epsilon = start.epsilon();
  const Array is_first = now.steps < 0;
  const Fit tried = problem.fit_at(now.fit.x + now.step);
  const Array is_finite = isfinite(tried.cost) && isfinite(largest(tried.lengths));
  const Array gain = gain_of(now, tried);
  const Array is_taken = is_first || (is_finite && gain > 1e-4 && !leaps_onto_plateau(now, tried));

  const Fit fit = pick(is_taken, tried, now.fit);
  const Vector scales = pick(is_taken, rescaled(now.scales, tried.lengths), now.scales);
  const double least =
      4 * std::numeric_limits<double>::epsilon() * static_cast<double>(start.size());
  const Array eased = maximum(now.damping * maximum(1 - pow(2 * gain - 1, 3), 0.1), least);
  const Array damping =
      where(is_first, now.damping, where(is_taken, eased, now.damping * now.growth));
  const Vector scaled = problem.scaled_step(fit, scales, damping), step = over_each(scaled, scales);

  const Array residual = fit.residual(), moved = length(scaled);
  const Vector sizes = magnitudes(times_each(scales, fit.x));
  const Array extent = length(sizes) + residual;
  const Array is_short =
      is_within(scaled, real(limits.rtol) * (sizes + residual * ones_as(sizes))) ||
      is_negligible(step, fit.x, start, 0);
  // Large residuals make the last digits come very slowly.
  const Array has_fallen = is_first || fit.cost < (1 - std::sqrt(epsilon)) * now.record;
  const Array idle_steps = where(has_fallen, 0, now.idle_steps + 1);
  const Array has_settled = is_short || (flag(limits.rtol > 0) && idle_steps >= kMostIdleSteps);
  // Damping alone can make the step short.
  const double flat = std::max(std::pow(epsilon, 0.25), std::sqrt(limits.rtol));
  const Array is_flat = damping <= 1 || length(fit.scaled_gradient(scales)) <= flat * extent;
  return {.fit = fit,
          .scales = scales,
          .step = step,
          .promised = (damping * square(moved) - fit.rise_along(step)) / 2,
          .damping = damping,
          .growth = where(is_taken, 2, 2 * now.growth),
          .record = where(has_fallen, fit.cost, now.record),
          .idle_steps = idle_steps,
          .steps = now.steps + 1,
          .converged = residual <= limits.atol || (has_settled && is_flat && isfinite(extent)),
          .has_ended = is_short || damping > kMostDamping || (is_first && !is_finite)};
}

Outcome search_for_fit(const Problem& problem, const Limits& limits, const Vector& start) {
  // The first trip only evaluates the start, so that the residuals are compiled once.
  const Vector zero = zeros_as(start);
  const std::int64_t order = problem.is_dense ? start.size() : 0;
  const Fit none_yet{start, real(0), zero, zero, zeros_of({f64, {order, order}})};
  const auto goes_on = [&](const Search& now) {
    return !now.converged && !now.has_ended && now.steps < limits.max_steps;
  };
  const Search last = iterate(Search{none_yet, zero, zero, real(0), real(kFirstDamping), real(2),
                                     real(0), count(0), count(-1), flag(false), flag(false)},
                              goes_on, std::bind_front(advanced, problem, limits, start));
  return {last.fit.x, last.converged, last.steps, last.fit.residual()};
}

}  // namespace
}  // namespace solving

FlatSolution least_squares_flat(const FlatFunction& residuals, const Arrays& start,
                                const solvers::Options& options) {
  using namespace solving;
  const RealProblem posed_fit(posed(residuals, start));
  const Vector first{posed_fit.start};
  const VectorFunction as_floats = [&](const Vector& x) {
    return Vector{each(posed_fit.function(x.leaves),
                       [](const Array& r) { return as_chosen(in_accumulator(as_float(r))); })};
  };
  const std::int64_t unknowns = first.size();
  const Problem problem{as_floats, unknowns <= kFewUnknowns ||
                                       (unknowns <= kMostDenseUnknowns &&
                                        posed_fit.result_size() <= kMostDenseElements / unknowns)};
  const VectorFunction gradient = [&](const Vector& x) {
    const Linearised at = linearised(as_floats, x);
    return at.transposed_times(at.value);
  };
  const auto method = problem.is_dense ? std::nullopt : std::optional(Krylov::kConjugateGradients);
  return implicit_solution(
      "least_squares",
      std::bind_front(search_for_fit, problem, limits_from(options, first, kDefaultSteps)),
      posed_fit, {gradient, method}, options);
}

}  // namespace weft::detail
