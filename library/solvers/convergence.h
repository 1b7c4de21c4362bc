// When a search stops, and what it says if it has not converged. Internal.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "weft/library/solvers.h"
#include "weft/library/solvers/vector.h"
#include "weft/transforms/staging/posed.h"

namespace weft::detail::solving {

struct Limits {
  double rtol, atol;
  std::int64_t max_steps;
};

/// The options that are given, which must not be negative, and else the defaults.
Limits limits_from(std::optional<double> rtol, std::optional<double> atol,
                   std::optional<std::int64_t> max_steps, const Limits& defaults);
/// By default `atol` is 0, and `rtol` asks for three quarters of the digits of `x`.
Limits limits_from(const solvers::Options& options, const Vector& x, std::int64_t default_steps);

/// Whether a step is too small to matter to any element, each of which may have a size of its own.
/// If one goes to 0, `start` gives the scale.
Array is_negligible(const Vector& step, const Vector& x, const Vector& start, double rtol);
/// How far rounding in a function may blur each element of its argument.
Vector blur_of(const Vector& x);
/// Whether rounding can explain that a search gains nothing by this step.
Array is_within_noise(const Vector& step, const Vector& x);

/// Where a search has ended.
struct Outcome {
  Vector x;
  Array converged, steps, residual;
};

/// That of a search for no numbers.
Outcome solved_at_once(const Vector& x);
/// From its leaves, which are the results of a solve.
Outcome outcome_from(std::span<const Array> leaves);
/// Binds the check that throws unless it has converged. `what` names the solver.
void check_converged(std::string_view what, const Outcome& outcome, std::string_view advice);
/// The user's result, after that check if the options ask for it.
FlatSolution solution_from(const char* solver, const RealProblem& problem, const Outcome& outcome,
                           const solvers::Options& options);

}  // namespace weft::detail::solving
