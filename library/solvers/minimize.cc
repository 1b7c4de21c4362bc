// L-BFGS with a Wolfe line search.
//
// Near a minimum the values differ only by rounding while x still lacks half of its digits. There
// the search goes by slopes alone, as Hager and Zhang's does.
//
// Where the unknowns differ much in size, the steps can dwindle far from the minimum. So the search
// has rounds, which measure them in absolute and in relative terms by turns, until one gains
// nothing.
#include <algorithm>
#include <cmath>
#include <limits>

#include "weft/library/solvers/derivatives.h"
#include "weft/transforms/rules/tape.h"
#include "weft/transforms/staging/posed.h"

namespace weft::detail {
namespace solving {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// For more unknowns, derivatives do not store the Hessian.
constexpr std::int64_t kMostDenseUnknowns = 64;
/// A small problem remembers more steps, up to this many elements, and so does about as well as
/// BFGS.
constexpr std::int64_t kHistoryElements = 1 << 17, kLeastHistory = 10, kMostHistory = 256;
constexpr std::int64_t kMostTries = 60, kMostIdleSteps = 20;

struct Point {
  Vector x;
  Array value;
  Vector gradient;
};

// The direction.

/// A ring of the latest steps, and of the changes that they made to the gradient.
struct History {
  Vector steps, changes;
  /// 1 over the product of each pair.
  Array weights;
  /// The inverse curvature that stands for all else is the scale times the squared units.
  Array scale;
  Vector units;
  Array size;
};

/// It does not overflow where a gradient's square would.
Array length_in(const Vector& units, const Vector& gradient) {
  const Vector measured = times_each(units, gradient);
  const Array most = largest(measured);
  return most * length(divided(measured, most));
}

History empty_history(const Vector& x) {
  const std::int64_t rows = std::clamp(kHistoryElements / x.size(), kLeastHistory,
                                       std::min(kLeastHistory + 4 * x.size(), kMostHistory));
  return {room_for(rows, x), room_for(rows, x), zeros_of({f64, {rows}}),
          real(0),           ones_as(x),        count(0)};
}

/// A pair with no curvature gets no weight. The first one is such, and then the next step is 1
/// long.
History with_pair(const History& history, const Vector& step, const Vector& change) {
  const Array product = maximum(wide_inner(step, change), 0),
              extent = length_in(history.units, change);
  const Array row = history.size % history.weights.size();
  const Array otherwise = where(history.scale == 0, ratio(real(1), extent), history.scale);
  return {with_row(history.steps, row, step),
          with_row(history.changes, row, change),
          write_row(history.weights, row, ratio(real(1), product)),
          where(product > 0, ratio(ratio(product, extent), extent), otherwise),
          history.units,
          history.size + 1};
}

/// Forgets all pairs if `begins_round`. The next step is then short, and the line search extends
/// it.
History forgetting(History history, const Array& begins_round, const Array& is_relative,
                   const Point& point) {
  const Array extent = largest(point.x);
  const Vector units = pick(is_relative, divided(magnitudes(point.x), extent), ones_as(point.x));
  const Array scale =
      ratio(std::sqrt(point.x.epsilon()) * extent, length_in(units, point.gradient));
  history.units = pick(begins_round, units, history.units);
  history.scale = where(begins_round, scale, history.scale);
  history.size = where(begins_round, 0, history.size);
  return history;
}

/// Minus the inverse Hessian that the history implies, times the gradient.
Vector direction_from(const History& history, const Vector& gradient) {
  struct Pass {
    Vector v;
    Array shares, position;
  };
  const std::int64_t rows = history.weights.size();
  const auto backwards = [&](const Pass& now) {
    const Array row = (now.position - 1) % rows;
    const Array share =
        read_row(history.weights, row) * wide_inner(row_of(history.steps, row), now.v);
    return Pass{now.v - share * row_of(history.changes, row), write_row(now.shares, row, share),
                now.position - 1};
  };
  const auto forwards = [&](const Pass& now) {
    const Array row = now.position % rows;
    const Array share =
        read_row(history.weights, row) * wide_inner(row_of(history.changes, row), now.v);
    return Pass{now.v + (read_row(now.shares, row) - share) * row_of(history.steps, row),
                now.shares, now.position + 1};
  };
  const Array oldest = maximum(history.size - rows, 0);
  Pass pass{real(-1) * gradient, zeros_of({f64, {rows}}), history.size};
  pass = iterate(pass, [&](const Pass& now) { return now.position > oldest; }, backwards);
  pass.v = history.scale * times_each(history.units, times_each(history.units, pass.v));
  return iterate(pass, [&](const Pass& now) { return now.position < history.size; }, forwards).v;
}

// The length of the step.

struct LineSearch {
  /// The last point tried, as a multiple of the direction, and the next.
  Point point;
  Array taken, next;
  /// Steps that are too short and too long, and whether f rises at the second.
  Array low, high, rises_at_high;
  Array is_found, tries;
};

/// The most that a step changes any element, as a part of it.
Array relative_reach(const Vector& step, const Vector& x) {
  const Array least = x.epsilon() * largest(x) + std::numeric_limits<float>::min();
  return largest(over_each(step, magnitudes(x) + least * ones_as(x)));
}

/// From a point with an infinite value, the first one tried is accepted.
LineSearch search_along(const VectorFunction& f, const Point& start, const Vector& direction) {
  const double epsilon = direction.epsilon();
  const Array is_first = start.value == kInfinity, base = where(is_first, 0, start.value);
  const Array first_slope = wide_inner(start.gradient, direction);
  const Array reach = relative_reach(direction, start.x);

  const auto try_next = [&](const LineSearch& last) {
    const Array& t = last.next;
    const Vector x = start.x + t * direction;
    const auto [value, gradient] = value_and_slope(f, x);
    const Array rise = value - base, slope = wide_inner(gradient, direction);
    const Array is_noise =
        rise <= std::pow(epsilon, 2. / 3) * abs(base) || t * reach <= std::sqrt(epsilon);
    const Array is_lower =
        isfinite(value) && isfinite(slope) &&
        (rise < 1e-4 * t * first_slope || (is_noise && slope <= -0.8 * first_slope));

    const Array low = where(is_lower, t, last.low), high = where(is_lower, last.high, t);
    const Array vertex = ratio(-first_slope * t, 2 * (rise - first_slope * t));
    const Array shorter = t * where(vertex > 0.1, minimum(vertex, 0.5), 0.1);
    return LineSearch{
        .point = {x, value, gradient},
        .taken = t,
        .next = where(high == kInfinity, 4 * t, where(low == 0, shorter, (low + high) / 2)),
        .low = low,
        .high = high,
        .rises_at_high = where(is_lower, last.rises_at_high, slope >= 0 && isfinite(value)),
        .is_found = is_first || (is_lower && slope >= 0.9 * first_slope),
        .tries = last.tries + 1};
  };
  const auto goes_on = [&](const LineSearch& last) {
    const Array has_room = last.tries == 0 || last.high - last.low > ratio(real(epsilon), reach);
    return !last.is_found && last.tries < kMostTries && has_room;
  };
  return iterate(LineSearch{start, real(0), real(1), real(0), real(kInfinity), flag(false),
                            flag(false), count(0)},
                 goes_on, try_next);
}

// When to stop.

/// The least value and gradient so far, and the steps since either was beaten.
struct Records {
  Array value, gradient, idle_steps;
};

Array lies_below(const Point& point, const Array& value) {
  return point.value + 4 * point.x.epsilon() * abs(point.value) < value;
}

Records with_point(const Records& records, const Point& point) {
  const Array gradient = largest(point.gradient), is_lower = lies_below(point, records.value);
  const Array is_flatter = gradient < 0.99 * records.gradient;
  return {where(is_lower, point.value, records.value),
          where(is_flatter, gradient, records.gradient),
          where(is_lower || is_flatter, 0, records.idle_steps + 1)};
}

/// How many rounds there have been, and where the last one ended.
struct Rounds {
  Array count;
  Vector x;
  Array value;
};

struct Search {
  Point point;
  History history;
  Records records;
  Rounds rounds;
  /// A gradient that is small enough, and whether the last step was.
  Array enough, was_negligible;
  Array steps, converged, is_stuck;
};

/// The first trip only evaluates f at the start, so that f is compiled once.
Search advanced(const VectorFunction& f, const Limits& limits, bool has_atol, const Vector& start,
                const Search& now) {
  const Array is_first = now.steps < 0;
  const Vector direction = direction_from(now.history, now.point.gradient);
  const LineSearch line = search_along(f, now.point, direction);
  const Point point = pick(line.is_found, line.point, now.point);
  const Vector moved = line.taken * direction;
  Records records = with_point(now.records, point);

  const Array gradient = largest(point.gradient);
  const Array enough =
      has_atol ? now.enough : where(is_first, start.epsilon() * minimum(gradient, 1), now.enough);
  const Array negligible =
      line.is_found && !is_first && is_negligible(moved, point.x, start, limits.rtol);
  const Array is_idle = records.idle_steps >= kMostIdleSteps,
              is_blocked = is_idle || !line.is_found;
  const Array is_in_noise =
      line.high < kInfinity && now.steps > 0 && is_within_noise(direction, point.x);
  const Array cannot_gain = is_idle || (!line.is_found && (line.rises_at_high || is_in_noise));
  const Array has_settled =
      (negligible && now.was_negligible) || (flag(limits.rtol > 0) && cannot_gain);

  const double least_gain = std::max(limits.rtol, std::sqrt(start.epsilon()));
  const Array has_gained =
      now.rounds.count == 0 || (lies_below(point, now.rounds.value) &&
                                !is_negligible(point.x - now.rounds.x, point.x, start, least_gain));
  const Array begins_round = has_settled && has_gained && flag(start.size() > 1);
  const Array is_done = !begins_round && (has_settled || (is_blocked && !has_gained));
  records.idle_steps = where(begins_round, 0, records.idle_steps);
  const Array is_finite = isfinite(point.value) && isfinite(gradient);
  return {
      .point = point,
      .history = forgetting(with_pair(now.history, moved, point.gradient - now.point.gradient),
                            begins_round, now.rounds.count % 2 == 0, point),
      .records = records,
      .rounds = pick(begins_round, Rounds{now.rounds.count + 1, point.x, point.value}, now.rounds),
      .enough = enough,
      .was_negligible = negligible && !begins_round,
      .steps = now.steps + line.is_found.astype(i32),
      .converged = is_finite && (gradient <= enough || is_done),
      .is_stuck = !is_finite || (is_blocked && !begins_round)};
}

Outcome search_for_minimum(const VectorFunction& f, const Limits& limits, bool has_atol,
                           const Vector& start) {
  const auto goes_on = [&](const Search& now) {
    return !now.converged && !now.is_stuck && now.steps < limits.max_steps;
  };
  const Search last = iterate(Search{{start, real(kInfinity), zeros_as(start)},
                                     empty_history(start),
                                     {real(kInfinity), real(kInfinity), count(0)},
                                     {count(0), start, real(kInfinity)},
                                     real(limits.atol),
                                     flag(false),
                                     count(-1),
                                     flag(false),
                                     flag(false)},
                              goes_on, std::bind_front(advanced, f, limits, has_atol, start));
  const Array gradient = largest(last.point.gradient);
  return {last.point.x, last.converged, last.steps,
          where(isfinite(last.point.value), gradient, abs(last.point.value))};
}

}  // namespace
}  // namespace solving

FlatSolution minimize_flat(const FlatFunction& f, const Arrays& start,
                           const solvers::Options& options) {
  using namespace solving;
  const Posed given = posed(f, start);
  if (given.results.size() != 1) {
    fail("the function must give one float scalar, but gives {} arrays", given.results.size());
  }
  if (const ir::Type& type = given.results[0]; type.rank() != 0 || !is_float(type.dtype)) {
    fail("the function must give a float scalar, but gives {}: reduce it, as with sum", type);
  }
  const RealProblem problem(given);
  const Vector first{problem.start};
  const VectorFunction loss = on_vectors(problem.function);
  const Limits limits =
      limits_from(options, first, std::max<std::int64_t>(200 * first.size(), 10'000));
  const auto method = first.size() <= kMostDenseUnknowns
                          ? std::nullopt
                          : std::optional(Krylov::kConjugateGradients);
  return implicit_solution(
      "minimize", std::bind_front(search_for_minimum, loss, limits, options.atol.has_value()),
      problem, {[&](const Vector& x) { return value_and_slope(loss, x).second; }, method}, options);
}

}  // namespace weft::detail
