// One move of a chain, by NUTS or by plain HMC, on flat vectors. Internal.
//
// Momenta are kept in units in which they are standard normal. The step size and the mass matrix
// then appear only together, as the `stride`: how far a unit of momentum moves each element in one
// leapfrog step.
#pragma once

#include <functional>

#include "weft/core/array.h"

namespace weft::mcmc {

/// A position, with the log density and its gradient there.
struct Point {
  Array position, log_density, gradient;
};

using Density = std::function<Point(const Array& position)>;

struct Particle {
  Point point;
  Array momentum;
};

/// Where a move has ended, and its `Statistics`.
struct Transition {
  Point point;
  Array diverged, steps, acceptance;
};

/// Doubles a trajectory until it turns back, and draws one of its points by their probabilities.
Transition nuts_transition(const Density& density, const Particle& start, const Array& stride,
                           const Array& key, int max_depth);

/// Takes `mean_steps` steps on average, but fewer than 2^max_depth, and accepts or rejects the end.
Transition hmc_transition(const Density& density, const Particle& start, const Array& stride,
                          const Array& key, int max_depth, const Array& mean_steps);

}  // namespace weft::mcmc
