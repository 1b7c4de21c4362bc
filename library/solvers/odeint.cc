// Adaptive steps from each of the times to the next: a scan around an `unlimited` loop.
//
// Derivatives are those of the steps that were taken, with their sizes held fixed. Only the last
// step before each time, which ends there, depends on the times.
#include <cmath>
#include <limits>
#include <string>
#include <utility>

#include "weft/library/solvers/convergence.h"
#include "weft/library/solvers/steppers.h"
#include "weft/transforms/linear.h"
#include "weft/transforms/staging/bind_solve.h"
#include "weft/transforms/staging/closed_op.h"
#include "weft/transforms/staging/complex_parts.h"
#include "weft/transforms/staging/posed.h"

namespace weft::detail {
namespace solving {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
/// Beside one for each time. It only keeps a hopeless problem from running for ever.
constexpr std::int64_t kDefaultSteps = 10'000'000;
/// The steps that a state at rest takes through all times, at least.
constexpr double kStepsAtRest = 128;

struct State {
  Vector y, slope;
  Array t;
  /// The magnitude of the next step, and a bound on it until y has moved.
  Array size, size_at_rest;
  /// That of the last step, as a multiple of the tolerance.
  Array error;
  Array steps, has_arrived;
};

struct Attempt {
  Vector y;
  Array error;
  Vector slope;
};

Array is_accepted(const Array& error) { return error <= 1; }

class Integrator {
 public:
  Integrator(Field f, const Stepper& stepper, const Limits& limits, const Vector& y0)
      : f_(std::move(f)), stepper_(stepper), limits_(limits), y0_(stop_gradient(y0)) {}

  State first_state(const Vector& y, const Array& t, const Array& span) const {
    const Vector slope = stop_gradient(f_(y0_, t));
    const Array magnitude = in_tolerances(y0_, y0_, y0_), speed = in_tolerances(slope, y0_, y0_);
    const Array size =
        where(magnitude > 1 && speed > 0, ratio(0.01 * magnitude, speed), 1e-6 * span);
    return {y,
            stepper_.starts_from_slope ? slope : Vector(),
            t,
            maximum(size, 100 * kEpsilon * abs(stop_gradient(t))),
            stop_gradient(size_at_rest(slope, t, span)),
            real(0),
            count(0),
            flag(true)};
  }

  /// A state that has not arrived at the last time stays as it is.
  State at_time(State state, const Array& end) const {
    const Array is_alive = std::exchange(state.has_arrived, flag(false));
    const auto goes_on = [&](const State& now) {
      return is_alive && !now.has_arrived && now.steps < limits_.max_steps && !has_stalled(now);
    };
    return iterate(state, goes_on, [&](const State& now) { return stepped(now, end); },
                   {.max_steps = unlimited});
  }

  /// Whether errors have made the next step too short to move the time.
  static Array has_stalled(const State& state) {
    return state.steps > 0 && !state.has_arrived && state.error != 0 &&
           !(state.size > 4 * kEpsilon * abs(state.t) + std::numeric_limits<double>::min());
  }

 private:
  /// The root mean square of `v` over the tolerance between two states.
  Array in_tolerances(const Vector& v, const Vector& a, const Vector& b) const {
    const auto scaled = [&](const Array& x, const Array& before, const Array& after) {
      const Array tolerance = limits_.atol + limits_.rtol * maximum(abs(before), abs(after));
      return limits_.atol > 0 ? x / tolerance : ratio(x, tolerance);
    };
    return length(tree_map(scaled, v, a, b)) / std::sqrt(static_cast<double>(v.size()));
  }

  /// At rest the error is 0 for steps of any size, but that of a derivative is not. So the steps
  /// stay short beside all times, and for an explicit method beside the rate at which a nudge
  /// changes.
  Array size_at_rest(const Vector& slope, const Array& t, const Array& span) const {
    if (!stepper_.starts_from_slope) return span / kStepsAtRest;
    // It is positive, so that a function of amounts stays defined.
    const auto small = [&](const Array& y, const Array& pattern) {
      return std::sqrt(y0_.epsilon()) * (1 + abs(y)) * (1.1 + pattern);
    };
    const Vector nudge = tree_map(small, y0_, irregular(y0_));
    // One nudge shows only a part of the fastest rate.
    const Array rate = 4 * largest(f_(y0_ + nudge, t) - slope) / largest(nudge);
    return span / where(rate * span > kStepsAtRest && isfinite(rate), rate * span, kStepsAtRest);
  }

  /// A step that fails may have overflowed, and would make a gradient NaN. So the derivative is
  /// given by an equation, in which such a step has size 0.
  Attempt attempted(const State& now, const Array& size) const {
    const std::int64_t leaves = std::ssize(now.y.leaves);
    const auto attempt = [&](std::span<const Array> start) {
      const Vector y{joined(start)};
      const Stepped next = stepper_.step(f_, y, now.slope, now.t, size);
      const Array estimate = stop_gradient(in_tolerances(next.error, y, next.y));
      const Array error = where(isfinite(largest(next.y)), estimate, kInfinity);
      return tree_leaves(pick(is_accepted(error), Attempt{next.y, error, next.slope},
                              Attempt{y, error, now.slope}));
    };
    const auto equation = [&](std::span<const Array> results) {
      const Array taken = where(is_accepted(results[leaves]), size, 0);
      const Vector slope = stepper_.starts_from_slope ? f_(now.y, now.t) : Vector();
      return (Vector{before(results, leaves)} - stepper_.step(f_, now.y, slope, now.t, taken).y)
          .leaves;
    };
    const auto identity = [&](std::span<const Array> inputs) {
      return joined(inputs.last(leaves));
    };
    return with_leaves(Attempt{now.y, now.error, now.slope},
                       bind_root({attempt, equation, identity, identity}, now.y.leaves));
  }

  State stepped(const State& now, const Array& end) const {
    const Array left = end - now.t, allowed = minimum(now.size, now.size_at_rest);
    const Array is_last = abs(left) <= 1.01 * allowed;
    const Array size = where(is_last, left, where(left < 0, -allowed, allowed));
    const Attempt next = attempted(now, size);
    const Array accepted = is_accepted(next.error);

    const Array ideal = 0.9 * pow(maximum(next.error, 1e-10), -1. / stepper_.order);
    const Array fitted = abs(stop_gradient(size)) * where(ideal > 0.2, minimum(ideal, 10), 0.2);
    const Array has_moved = in_tolerances(next.y - y0_, y0_, y0_) > 1;
    return {.y = next.y,
            .slope = next.slope,
            .t = where(accepted, where(is_last, end, now.t + size), now.t),
            // A step that was cut short says little about longer ones.
            .size = where(accepted && is_last, maximum(fitted, allowed), fitted),
            .size_at_rest = where(has_moved, kInfinity, now.size_at_rest),
            .error = next.error,
            .steps = now.steps + 1,
            .has_arrived = accepted && is_last};
  }

  Field f_;
  const Stepper& stepper_;
  Limits limits_;
  /// It serves only to choose the sizes of steps, so it has no derivative.
  Vector y0_;
};

void check_sorted(const Array& times) {
  const std::int64_t gaps = times.size() - 1;
  const Array earlier = times[slice(gaps)], later = times[slice(1, none)];
  const Array is_sorted = where(times[-1] < times[0], later <= earlier, later >= earlier);
  bind_all(
      ir::kCheck({"the times of solvers::odeint must be finite and sorted, but {} follows {}"}),
      Arrays{is_sorted && isfinite(earlier) && isfinite(later), later, earlier});
}

void check_arrived(const State& last, bool is_stiff) {
  const std::string failure =
      "solvers::odeint did not converge: after {} steps it is at t = {}, and the residual of its "
      "last step is {} times the tolerance. ";
  const auto check = [&](const Array& holds, const char* advice) {
    bind_all(ir::kCheck({failure + advice}), Arrays{holds, last.steps, last.t, last.error});
  };
  check(!Integrator::has_stalled(last),
        "Steps cannot get shorter, so y may be infinite or NaN there");
  check(last.has_arrived, is_stiff ? "Raise .max_steps" : "Raise .max_steps, or try .stiff = true");
}

Limits ode_limits(const solvers::OdeOptions& options, const Vector& y, std::int64_t times) {
  const double rtol = y.epsilon() > 1e-10 ? 1e-5 : 1e-8;
  const Limits limits =
      limits_from(options.rtol, options.atol, options.max_steps,
                  {rtol, options.rtol.value_or(rtol) / 100, kDefaultSteps + times});
  if (limits.rtol == 0 && limits.atol == 0) fail("rtol and atol cannot both be 0");
  return limits;
}

/// The states at all times but the first, of which there must be some.
Arrays later_states(const Integrator& integrator, const Vector& y0, const Array& times,
                    const solvers::OdeOptions& options) {
  const State first =
      integrator.first_state(y0, times[0], stop_gradient(abs(times[-1] - times[0])));
  const auto to_next_time = [&](std::span<const Array> inputs) {
    const State state = integrator.at_time(with_leaves(first, inputs), inputs.back());
    return joined(tree_leaves(state), each(state.y.leaves, [&](const Array& y) {
                    return where(state.has_arrived, y, std::numeric_limits<double>::quiet_NaN());
                  }));
  };
  const Arrays carry = tree_leaves(first);
  const Arrays results = scan_flat(to_next_time, carry, {times[slice(1, none)]}, {});
  if (options.must_converge) check_arrived(with_leaves(first, results), options.stiff);
  return from(results, std::ssize(carry));
}

}  // namespace
}  // namespace solving

Arrays odeint_flat(const FlatFunction& f, const Arrays& y0, const Array& times,
                   const solvers::OdeOptions& options) {
  using namespace solving;
  const ir::Type& type = times.type(current_site().location);
  if (type.rank() != 1 || type.size() == 0) {
    fail("the times must be a vector that begins with that of y0, not {}", type);
  }
  if (is_complex(type.dtype)) fail("the times must be real, not {}", type);
  // Times in f64 count like a leaf. Others take the dtype of y.
  const Array some_time = type.dtype == f64 ? real(0) : with_weakness(scalar_of(0, f32), true);
  const RealProblem problem(
      posed_operator("the function", f, joined(y0, Arrays{some_time}), std::ssize(y0)));
  const Vector start{before(problem.start, std::ssize(problem.results))};
  const Limits limits = ode_limits(options, start, times.size());

  const Field field = [&](const Vector& y, const Array& t) {
    const Array time = as_chosen(strict::convert(t, problem.start.back().dtype()));
    return Vector{problem.function(joined(y.leaves, Arrays{time}))};
  };
  const auto integrate = [&](std::span<const Array> inputs) {
    const Vector y{before(inputs, std::ssize(start.leaves))};
    check_sorted(inputs.back());
    if (times.size() == 1 || y.size() == 0) {
      return each(y.leaves, [&](const Array& leaf) {
        return strict::broadcast(leaf, ir::inserted(leaf.shape(), 0, times.size()));
      });
    }
    const Integrator integrator(field, options.stiff ? kRodas : kDormandPrince, limits, y);
    Arrays rows = later_states(integrator, y, inputs.back(), options);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      rows[i] = concatenate({expand_dims(y.leaves[i], 0), rows[i]});
    }
    return rows;
  };
  const Arrays inputs = joined(start.leaves, Arrays{times.astype(f64)});
  const Arrays rows = closed_call(ir::kCall, trace("odeint", integrate, types_of(inputs)))(inputs);
  return joined_from_parts(rows, before(problem.is_complex, std::ssize(y0)));
}

}  // namespace weft::detail
