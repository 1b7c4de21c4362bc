// Powell's dogleg method. It takes Newton's step if that lowers the residual. If not, it takes a
// shorter one, which bends towards steepest descent, and so gets past singular Jacobians.
#include <algorithm>
#include <cmath>
#include <limits>

#include "weft/library/linalg.h"
#include "weft/library/solvers/derivatives.h"
#include "weft/transforms/staging/posed.h"

namespace weft::detail {
namespace solving {
namespace {

/// For more unknowns the Jacobian is never stored.
constexpr std::int64_t kMostDenseUnknowns = 2048;
constexpr std::int64_t kDefaultSteps = 1000, kMostTries = 40, kMostGmresSteps = 5000;

/// A change of x, and the change of f that the Jacobian predicts.
struct Move {
  Vector step, image;
};

struct Model {
  /// The second is how far the blur of x can move the first.
  Vector value, blur;
  /// The second is the best move along the gradient of the squared residual.
  Move newton, steepest;
  Array has_newton;
};

Model model_from(const Linearised& at, const Vector& blur, const Vector& newton,
                 const Array& is_solved) {
  const Vector gradient = at.transposed_times(at.value), image = at.times(gradient);
  const Array stride = -ratio(wide_inner(gradient, gradient), wide_inner(image, image));
  const Move steepest{stride * gradient, stride * image};
  const Array is_finite = isfinite(largest(newton));
  return {at.value, blur, pick(is_finite, Move{newton, at.times(newton)}, steepest), steepest,
          is_finite && is_solved};
}

Model dense_model(const VectorFunction& f, const Vector& x) {
  const DenseDerivative at = dense_derivative(f, x);
  const auto times = [&](const Array& matrix) {
    return [&x, matrix](const Vector& v) {
      return unravelled(matmul(ravelled(v, x.dtype()), matrix), x);
    };
  };
  return model_from({unravelled(at.value, x), times(at.slopes), times(at.slopes.T())},
                    times(abs(at.slopes))(blur_of(x)),
                    unravelled(linalg::solve(at.slopes.T(), -at.value), x), flag(true));
}

Model matrix_free_model(const VectorFunction& f, const Vector& x) {
  const Linearised at = linearised(f, x);
  const Outcome newton = solve_linear(Krylov::kGmres, at.times, real(-1) * at.value,
                                      {{std::pow(x.epsilon(), 0.25), 0, kMostGmresSteps}, true});
  // With one pattern of signs, some row would cancel by chance.
  const Vector signs = irregular(x), probe = times_each(signs, blur_of(x));
  const Vector blur = magnitudes(at.times(probe)) + magnitudes(at.times(times_each(signs, probe)));
  return model_from(at, blur, newton.x, newton.converged);
}

/// The point within `radius` on the path from 0 to the steepest move, and on to Newton's.
Move dogleg(const Model& model, const Array& radius) {
  const Array near = length(model.steepest.step), far = length(model.newton.step);
  const Array between = clip(ratio(radius - near, maximum(far - near, 0)), 0, 1);
  const Array along = where(radius >= far, 1, between);
  const Array rest = (1 - along) * minimum(ratio(radius, near), 1);
  return {rest * model.steepest.step + along * model.newton.step,
          rest * model.steepest.image + along * model.newton.image};
}

struct Trial {
  Vector x;
  Array radius, is_better, changes_x, tries;
};

/// Shrinks the radius until a step lowers the residual, or no longer changes x.
Trial first_better(const VectorFunction& f, const Model& model, const Trial& start) {
  const Array now = wide_inner(model.value, model.value), scale = length(start.x);
  const auto try_once = [&](const Trial& last) {
    const Move move = dogleg(model, last.radius);
    const Vector x = start.x + move.step, value = f(x), expected = model.value + move.image;
    const Array gain = ratio(now - wide_inner(value, value), now - wide_inner(expected, expected));
    const Array is_better = gain > 1e-4 && wide_inner(value, value) < now;
    const Array size = length(move.step), shrunk = minimum(size / 4, 100 * maximum(scale, 1));
    const Array grown = where(gain > 0.5, maximum(last.radius, 3 * size), last.radius);
    return Trial{pick(is_better, x, start.x), where(gain > 0.1, grown, shrunk), is_better,
                 !is_negligible(move.step, x, start.x, x.epsilon()), last.tries + 1};
  };
  const auto goes_on = [&](const Trial& last) {
    return !last.is_better && last.changes_x && last.tries < kMostTries;
  };
  return iterate(start, goes_on, try_once);
}

/// Whether rounding explains the residual at a point from which no step lowers it.
Array is_at_noise(const Model& model, const Vector& x) {
  const Array is_close = model.has_newton && is_within_noise(model.newton.step, x);
  const Array is_in_last_digits =
      largest(model.value) <= 8 * std::pow(x.epsilon(), 0.75) * largest(model.blur);
  return is_within(model.value, model.blur) && (is_close || is_in_last_digits);
}

struct Search {
  Outcome outcome;
  Array radius, has_moved;
};

Outcome search_for_root(const VectorFunction& f, const Limits& limits, const Vector& start) {
  const auto step = [&](const Search& search) {
    const Vector& x = search.outcome.x;
    const Model model = (x.size() <= kMostDenseUnknowns ? dense_model : matrix_free_model)(f, x);
    const Array residual = largest(model.value), is_root = residual <= limits.atol;
    const Array is_near =
        model.has_newton && is_negligible(model.newton.step, x, start, limits.rtol);
    const Array tries = !is_root && !is_near && search.outcome.steps < limits.max_steps;

    const Trial trial = first_better(f, model, {x, search.radius, flag(false), tries, count(0)});
    const Array has_settled =
        flag(limits.rtol > 0) && tries && !trial.is_better && is_at_noise(model, x);
    return Search{{pick(is_near, x + model.newton.step, trial.x), is_root || is_near || has_settled,
                   search.outcome.steps + trial.is_better.astype(i32), residual},
                  trial.radius,
                  trial.is_better};
  };
  const Search first{{start, flag(false), count(0), real(0)},
                     real(std::numeric_limits<double>::max()),
                     flag(true)};
  return iterate(first, [](const Search& search) { return search.has_moved; }, step).outcome;
}

/// The same elements in the layout of `like`.
Vector arranged_like(const Vector& v, const Vector& like) {
  const auto shapes = [](const Vector& x) {
    return each(x.leaves, [](const Array& leaf) { return leaf.shape(); });
  };
  return shapes(v) == shapes(like) ? Vector{converted_like(v.leaves, like.leaves)}
                                   : unravelled(ravelled(v, like.dtype()), like);
}

}  // namespace
}  // namespace solving

FlatSolution root_flat(const FlatFunction& f, const Arrays& start,
                       const solvers::Options& options) {
  using namespace solving;
  const Posed given = posed(f, start);
  const RealProblem problem(given);
  const Vector first{problem.start};
  if (problem.result_size() != first.size()) {
    const bool has_complex =
        problem.start.size() + problem.results.size() > start.size() + given.results.size();
    fail("the function gives {} numbers for {} unknowns{}. If it must, use least_squares",
         problem.result_size(), first.size(), has_complex ? ", with two for each complex one" : "");
  }
  const VectorFunction equation = [&](const Vector& x) {
    return arranged_like({problem.function(x.leaves)}, x);
  };
  const auto method =
      first.size() <= kMostDenseUnknowns ? std::nullopt : std::optional(Krylov::kGmres);
  return implicit_solution(
      "root",
      std::bind_front(search_for_root, equation, limits_from(options, first, kDefaultSteps)),
      problem, {equation, method}, options);
}

}  // namespace weft::detail
