// NUTS is that of Hoffman and Gelman (2014), with the U-turn test and the multinomial sampling of
// Betancourt (2017), and with loops in place of recursion.
#include "weft/library/mcmc/transitions.h"

#include <utility>

#include "weft/core/ops/ops.h"
#include "weft/library/random.h"
#include "weft/transforms/control.h"

namespace weft::mcmc {
namespace {

template <class T>
T choose(const Array& condition, const T& on_true, const T& on_false) {
  return tree_map([&](const Array& a, const Array& b) { return where(condition, a, b); }, on_true,
                  on_false);
}

/// Two numbers in [0, 1) for each counter. The words of a derived key are random themselves, and
/// hashing them once more would take as long to compile as a leapfrog step.
std::pair<Array, Array> two_uniforms(const Array& key, const Array& counter) {
  const Array words = random::fold_in(key, counter);
  const auto to_unit = [](const Array& word) { return (word >> 8).astype(f32) * 0x1p-24; };
  return {to_unit(words[0]), to_unit(words[1])};
}

Particle leapfrog(const Density& density, const Particle& from, const Array& stride) {
  const Array midway = from.momentum + 0.5 * stride * from.point.gradient;
  const Point point = density(from.point.position + stride * midway);
  return {point, midway + 0.5 * stride * point.gradient};
}

Array energy_of(const Particle& particle) {
  return 0.5 * sum(square(particle.momentum)) - particle.point.log_density;
}

struct Verdict {
  /// The probability relative to the start's.
  Array weight;
  Array diverged;
};

Verdict weigh(const Particle& particle, const Array& start_energy) {
  constexpr double kDivergence = 1000;
  // Sums of weights stay finite in f32. Only a chain that is far from equilibrium gains this much.
  constexpr double kMaxLogWeight = 60;
  const Array gain = start_energy - energy_of(particle);
  const Array is_sound = isfinite(gain) && gain > -kDivergence;
  return {where(is_sound, exp(minimum(gain, kMaxLogWeight)), 0), !is_sound};
}

/// What the test for a U-turn needs of a point.
struct Tip {
  Array momentum;
  /// The sum of the momenta from the back of the trajectory up to this point, and including it.
  Array total;
};

/// Whether either end moves against the sum of all momenta between them.
Array has_turned(const Tip& first, const Tip& last) {
  const Array span = last.total - first.total + first.momentum;
  return sum(span * first.momentum) <= 0 || sum(span * last.momentum) <= 0;
}

/// The ends of 2^level consecutive points, or with a leading axis, of such a subtree for each
/// level.
struct Subtree {
  Tip first, last;
};

/// The two tests across the seam are Stan's. They catch an orbit that is whole between two checks.
Array turns_when_joined(const Subtree& left, const Subtree& right) {
  return has_turned(left.first, right.last) || has_turned(left.first, right.first) ||
         has_turned(left.last, right.last);
}

/// The subtree that ends at the newest point, as far as it has been built.
struct Growth {
  Tip first;
  Array level, has_turned;
};

/// Joins the point of this number to the subtrees that wait for it, as adding 1 to a binary number
/// carries: one waits at each level whose bit is set. It stops at a U-turn.
Growth join_waiting(const Subtree& waiting, const Tip& newest, const Array& number) {
  const auto has_partner = [&](const Growth& g) {
    return !g.has_turned && (number >> g.level & 1) == 1;
  };
  const auto join = [&](const Growth& g) {
    const Subtree left = tree_map([&](const Array& rows) { return rows[g.level]; }, waiting);
    return Growth{left.first, g.level + 1, turns_when_joined(left, {g.first, newest})};
  };
  return while_loop(has_partner, join, Growth{newest, zeros({}, u32), false});
}

/// Consecutive points of a trajectory.
struct Stretch {
  /// The newest point.
  Particle front;
  /// One of them, drawn by their weights, and the sum of those.
  Point candidate;
  Array weight;
};

/// What is counted along a whole trajectory.
struct Tally {
  Array steps, total_momentum, total_acceptance, diverged, has_turned;

  Array may_go_on() const { return !diverged && !has_turned; }
};

class Nuts {
 public:
  Nuts(const Density& density, const Particle& start, Array key, int max_depth)
      : density_(density),
        start_(start),
        start_energy_(energy_of(start)),
        key_(std::move(key)),
        max_depth_(max_depth) {}

  Transition run(const Array& stride) const {
    const DType dtype = stride.dtype();
    const Trajectory point{{start_, start_.point, ones({}, dtype)},
                           start_,
                           stride,
                           {zeros({}, u32), start_.momentum, zeros({}, dtype), false, false}};
    const Trajectory whole = while_loop(
        [&](const Trajectory& t) {
          return t.tally.may_go_on() && t.tally.steps < (1 << max_depth_) - 1;
        },
        [&](const Trajectory& t) { return doubled(t); }, point);
    const Tally& tally = whole.tally;
    return {whole.all.candidate, tally.diverged, tally.steps.astype(i32),
            tally.total_acceptance / tally.steps};
  }

 private:
  struct Trajectory {
    Stretch all;
    Particle back;
    /// Negative while the front goes back in time.
    Array stride;
    Tally tally;
  };

  /// The half that is being added to a trajectory.
  struct Extension {
    Stretch added;
    /// For each level, the last subtree that has waited for a right half.
    Subtree waiting;
    /// That of the subtree which ends at the front.
    Array level;
    Tally tally;
  };

  /// Adds as many points as there are, at either end.
  Trajectory doubled(const Trajectory& old) const {
    const Array size = old.tally.steps + 1;
    // The points draw with their numbers, which are all below 2^31.
    const auto [direction, chance] = two_uniforms(key_, ~size);
    const Array swaps_ends = direction < 0.5;
    const Particle front = choose(swaps_ends, old.back, old.all.front);
    const Particle back = choose(swaps_ends, old.all.front, old.back);
    const Array stride = where(swaps_ends, -old.stride, old.stride);

    // The old trajectory waits at its level. The rows below are written before they are read.
    const Subtree waiting = tree_map(
        [&](const Array& x) { return broadcast_to(x, {max_depth_ + 1, x.size()}); },
        Subtree{{back.momentum, back.momentum}, {front.momentum, old.tally.total_momentum}});
    const Extension done = while_loop(
        [&](const Extension& e) { return e.tally.may_go_on() && e.tally.steps < 2 * size - 1; },
        [&](const Extension& e) { return with_next_point(e, stride); },
        Extension{
            {front, front.point, zeros_like(old.all.weight)}, waiting, zeros({}, u32), old.tally});

    // A new half that turns within itself is never joined to the old one, and none of its points
    // may be drawn. Any other is favoured over the old half, which makes for longer jumps.
    const Stretch& added = done.added;
    const Array is_joined = !done.tally.diverged && (size >> done.level) == 0;
    const Array moves = is_joined && chance * old.all.weight < added.weight;
    const Point candidate = choose(moves, added.candidate, old.all.candidate);
    return {{added.front, candidate, old.all.weight + added.weight}, back, stride, done.tally};
  }

  Extension with_next_point(const Extension& old, const Array& stride) const {
    const Array number = old.tally.steps + 1;
    const Particle next = leapfrog(density_, old.added.front, stride);
    const auto [weight, diverged] = weigh(next, start_energy_);
    const Array total_weight = old.added.weight + weight;
    const Array is_drawn = two_uniforms(key_, number).first * total_weight < weight;

    const Tip tip{next.momentum, old.tally.total_momentum + next.momentum};
    const Growth grown = join_waiting(old.waiting, tip, number);
    const auto put = [&](const Array& rows, const Array& row) {
      return rows.at(grown.level).set(row, {.mode = "clip"});
    };
    return {{next, choose(is_drawn, next.point, old.added.candidate), total_weight},
            tree_map(put, old.waiting, Subtree{grown.first, tip}),
            grown.level,
            {number, tip.total, old.tally.total_acceptance + minimum(weight, 1), diverged,
             grown.has_turned}};
  }

  const Density& density_;
  Particle start_;
  Array start_energy_, key_;
  int max_depth_;
};

}  // namespace

Transition nuts_transition(const Density& density, const Particle& start, const Array& stride,
                           const Array& key, int max_depth) {
  return Nuts(density, start, key, max_depth).run(stride);
}

Transition hmc_transition(const Density& density, const Particle& start, const Array& stride,
                          const Array& key, int max_depth, const Array& mean_steps) {
  // A fixed length could match a period of the motion, and lead back to the start every time.
  const auto [fraction, chance] = two_uniforms(key, 0);
  const int max_steps = (1 << max_depth) - 1;
  const Array longest = minimum(2 * mean_steps, max_steps);
  const Array steps = minimum((fraction * longest).astype(i32) + 1, max_steps);
  const auto step = [&](const Array& /*number*/, const Particle& particle) {
    return leapfrog(density, particle, stride);
  };
  const Particle end = fori_loop(0, steps, step, start);
  const auto [weight, diverged] = weigh(end, energy_of(start));
  return {choose(chance < weight, end.point, start.point), diverged, steps, minimum(weight, 1)};
}

}  // namespace weft::mcmc
