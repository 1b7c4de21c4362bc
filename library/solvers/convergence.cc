#include "weft/library/solvers/convergence.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>

#include "weft/transforms/staging/complex_parts.h"

namespace weft::detail::solving {
namespace {

double tolerance(const char* name, double value) {
  if (!(value >= 0 && std::isfinite(value))) {
    fail("{} is {}, and must be finite and not negative", name, value);
  }
  return value;
}

}  // namespace

Limits limits_from(std::optional<double> rtol, std::optional<double> atol,
                   std::optional<std::int64_t> max_steps, const Limits& defaults) {
  const std::int64_t steps = max_steps.value_or(defaults.max_steps);
  if (steps < 0) fail("max_steps is {}, and must not be negative", steps);
  // Steps are counted in i32.
  return {tolerance("rtol", rtol.value_or(defaults.rtol)),
          tolerance("atol", atol.value_or(defaults.atol)),
          std::min<std::int64_t>(steps, std::numeric_limits<std::int32_t>::max() - 1)};
}

Limits limits_from(const solvers::Options& options, const Vector& x, std::int64_t default_steps) {
  return limits_from(options.rtol, options.atol, options.max_steps,
                     {std::pow(x.epsilon(), 0.75), 0, default_steps});
}

Array is_negligible(const Vector& step, const Vector& x, const Vector& start, double rtol) {
  const double least = x.epsilon() * x.epsilon();
  return is_within(step,
                   real(rtol) * magnitudes(x) + least * minimum(largest(start), 1) * ones_as(x));
}

Vector blur_of(const Vector& x) {
  return real(std::pow(x.epsilon(), 0.25)) * magnitudes(x) +
         real(std::pow(x.epsilon(), 0.75)) * ones_as(x);
}

Array is_within_noise(const Vector& step, const Vector& x) {
  return largest(step) <= largest(blur_of(x));
}

Outcome solved_at_once(const Vector& x) { return {x, flag(true), count(0), real(0)}; }

Outcome outcome_from(std::span<const Array> leaves) {
  const std::span<const Array> notes = leaves.last(3);
  return {{before(leaves, std::ssize(leaves) - 3)}, notes[0], notes[1], notes[2]};
}

void check_converged(std::string_view what, const Outcome& outcome, std::string_view advice) {
  const std::string message = std::string(what) +
                              " did not converge: after {} steps the residual is {}. " +
                              std::string(advice);
  bind_all(ir::kCheck({message}), Arrays{outcome.converged, outcome.steps, outcome.residual});
}

FlatSolution solution_from(const char* solver, const RealProblem& problem, const Outcome& outcome,
                           const solvers::Options& options) {
  if (options.must_converge) {
    check_converged(std::string("solvers::") + solver, outcome,
                    "To get its last estimate, pass .must_converge = false");
  }
  return {joined_from_parts(outcome.x.leaves, problem.is_complex), outcome.converged,
          outcome.steps};
}

}  // namespace weft::detail::solving
