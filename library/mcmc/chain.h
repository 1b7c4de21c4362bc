// One chain, from its first iteration of warm-up to its last draw, as one loop. Internal.
#pragma once

#include "weft/library/mcmc.h"
#include "weft/library/mcmc/transitions.h"
#include "weft/library/mcmc/warmup.h"

namespace weft::mcmc {

/// What all chains of a run have in common.
struct ChainRecipe {
  Density density;
  const Options& options;
  WarmupPlan warmup;
  /// Traces whatever is to happen after each iteration.
  std::function<void()> after_iteration;
};

/// Runs a chain from `start`. Positions are flat vectors, and nothing has an axis of chains.
Result<Array> run_chain(const ChainRecipe& recipe, const State<Point>& start);

}  // namespace weft::mcmc
