// Tuning a chain as Stan does: the step size by dual averaging, and a diagonal mass matrix from
// windows of draws that double in length. Internal.
#pragma once

#include <cstdint>

#include "weft/core/array.h"
#include "weft/library/mcmc/transitions.h"

namespace weft::mcmc {

/// The iterations at which warm-up changes course. They are data, so that one compiled program
/// serves warm-ups of every length.
struct WarmupPlan {
  Array length;
  /// Where the first window starts, and where each one ends.
  Array first_window, window_ends;
};

WarmupPlan plan_warmup(std::int64_t length);

/// The search for the logarithm of the step size.
struct DualAveraging {
  Array count;
  /// What the search is drawn towards.
  Array centre;
  /// By how much the acceptance rates have fallen short of the target, in all.
  Array shortfall;
  /// The average of what has been tried, which is the answer.
  Array average;
};

/// Welford's running mean and sum of squared deviations.
struct Moments {
  Array count, mean, squares;
};

/// What a chain moves by, and what warm-up remembers in order to improve it.
struct Tuning {
  Array step_size, inverse_mass;
  DualAveraging search;
  Moments window;
};

Tuning start_tuning(const Array& step_size, const Array& inverse_mass);

/// The tuning after `done` iterations of warm-up, of which `last` was the latest.
Tuning retuned(const Tuning& tuning, const Transition& last, const Array& done,
               const WarmupPlan& plan, double target_acceptance);

}  // namespace weft::mcmc
