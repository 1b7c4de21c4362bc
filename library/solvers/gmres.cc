#include "weft/library/solvers/gmres.h"

#include <algorithm>
#include <cmath>

#include "weft/transforms/rules/support.h"
#include "weft/transforms/rules/tape.h"

namespace weft::detail::solving {
namespace {

/// A restart forgets what was learnt, so the basis has as many vectors as fit in this many
/// elements.
constexpr std::int64_t kBasisElements = 1 << 24, kLeastBasis = 20, kMostBasis = 256;

/// An orthonormal basis, and the least-squares problem in it, which rotations keep triangular.
struct Arnoldi {
  Vector basis;
  /// Row k has column k of the triangle, after one unused element.
  Array columns;
  /// Element k is the rotation of rows k - 1 and k. The first does nothing.
  Array cosines, sines;
  /// The rotated right-hand side, and its last element, which is the residual.
  Array side, remainder;
  Array size;
  /// The longest image of a basis vector, and whether the last one has added nothing.
  Array stiffest, is_singular;
};

/// A vector as it is made orthogonal to the basis.
struct Projection {
  Vector rest;
  /// The rotated coefficients, of which the last waits for the next rotation.
  Array column, last, done;
};

Projection projected(const Arnoldi& space, const Vector& v) {
  const auto take_one = [&](const Projection& now) {
    const Vector direction = row_of(space.basis, now.done);
    const Array share = inner(direction, now.rest);
    const Array c = read_row(space.cosines, now.done), s = read_row(space.sines, now.done);
    return Projection{now.rest - share * direction,
                      write_row(now.column, now.done, c * now.last + s * share),
                      c * share - s * now.last, now.done + 1};
  };
  return iterate(
      Projection{v, zeros_of(space.sines.type()), real(0), count(0)},
      [&](const Projection& now) { return now.done <= space.size; }, take_one);
}

Arnoldi extended(const VectorFunction& apply, const Arnoldi& space) {
  const Vector image = apply(row_of(space.basis, space.size));
  const Projection p = projected(space, image);
  const Array below = length(p.rest), diagonal = hypot(p.last, below);
  const Array c = ratio(p.last, diagonal), s = ratio(below, diagonal);
  const Array stiffest = maximum(space.stiffest, length(image));
  const Array is_singular = !(diagonal > 4 * image.epsilon() * stiffest);
  const Array next = space.size + 1;
  return {.basis = with_row(space.basis, next, divided(p.rest, below)),
          .columns = write_row(space.columns, space.size, write_row(p.column, next, diagonal)),
          .cosines = write_row(space.cosines, next, c),
          .sines = write_row(space.sines, next, s),
          .side = write_row(space.side, space.size, c * space.remainder),
          .remainder = where(is_singular, space.remainder, -s * space.remainder),
          .size = where(is_singular, space.size, next),
          .stiffest = stiffest,
          .is_singular = is_singular};
}

/// `x` plus the best combination of the basis, by back substitution.
Vector corrected(const Vector& x, const Arnoldi& space) {
  struct Substitution {
    Vector x;
    Array side, left;
  };
  const auto take_last = [&](const Substitution& now) {
    const Array k = now.left - 1;
    const Array column = strict::slice_axis(read_row(space.columns, k), 0, 1, now.side.size());
    const Array weight = read_row(now.side, k) / read_row(column, k);
    return Substitution{now.x + weight * row_of(space.basis, k), now.side - weight * column, k};
  };
  const auto goes_on = [](const Substitution& now) { return now.left > 0; };
  return iterate(Substitution{x, space.side, space.size}, goes_on, take_last).x;
}

struct Cycle {
  Outcome outcome;
  Vector residual;
  Array stiffest, is_stuck;
};

Arnoldi space_of(const Cycle& cycle, std::int64_t capacity) {
  const Vector first = divided(cycle.residual, cycle.outcome.residual);
  return {.basis = with_row(room_for(capacity + 1, first), count(0), first),
          .columns = unwritten({f64, {capacity, capacity + 1}}),
          .cosines = ones_of({f64, {capacity + 1}}),
          .sines = zeros_of({f64, {capacity + 1}}),
          .side = zeros_of({f64, {capacity}}),
          .remainder = cycle.outcome.residual,
          .size = count(0),
          .stiffest = cycle.stiffest,
          .is_singular = flag(false)};
}

}  // namespace

Outcome restarted_gmres(const VectorFunction& apply, const Vector& b, const Array& tolerance,
                        const LinearLimits& limits) {
  const std::int64_t capacity =
      std::min(b.size(), std::clamp(kBasisElements / b.size(), kLeastBasis, kMostBasis));
  const Array whole = length(b);

  const auto restart = [&](const Cycle& cycle) {
    const auto can_grow = [&](const Arnoldi& space) {
      return abs(space.remainder) > tolerance && !space.is_singular && space.size < capacity &&
             cycle.outcome.steps + space.size < limits.max_steps;
    };
    const Arnoldi space =
        iterate(space_of(cycle, capacity), can_grow, std::bind_front(extended, apply));
    const Vector x = corrected(cycle.outcome.x, space), residual = b - apply(x);
    const Array left = length(residual), is_stuck = !(left < cycle.outcome.residual);
    // Rounding x moves its image by this much. The cap keeps out the huge x of a singular system.
    const Array noise =
        minimum(8 * b.epsilon() * space.stiffest * length(x), std::pow(b.epsilon(), 0.25) * whole);
    const Array is_at_noise = flag(limits.allows_rounding) && left <= noise &&
                              (is_stuck || abs(space.remainder) <= tolerance);
    return Cycle{{x, left <= tolerance || is_at_noise, cycle.outcome.steps + space.size, left},
                 residual,
                 space.stiffest,
                 is_stuck};
  };
  const auto goes_on = [&](const Cycle& cycle) {
    return !cycle.outcome.converged && !cycle.is_stuck && cycle.outcome.steps < limits.max_steps;
  };
  const Outcome start{zeros_as(b), whole <= tolerance, count(0), whole};
  return iterate(Cycle{start, b, real(0), flag(false)}, goes_on, restart).outcome;
}

}  // namespace weft::detail::solving
