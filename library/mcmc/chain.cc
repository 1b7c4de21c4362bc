#include "weft/library/mcmc/chain.h"

#include "weft/core/ops/internal.h"
#include "weft/library/random.h"
#include "weft/transforms/control.h"

namespace weft::mcmc {
namespace {

/// A row for each iteration that is kept, or one such row.
struct Records {
  Array positions;
  Statistics statistics;
};

struct Chain {
  Point point;
  Array key;
  Tuning tuning;
  Records records;
};

Records empty_records(std::int64_t rows, const Array& position) {
  const DType dtype = position.dtype();
  return {zeros({rows, position.size()}, dtype),
          {zeros(rows, bool_), zeros(rows, i32), zeros(rows, dtype), zeros(rows, dtype)}};
}

/// A negative `row` stands for the first, which a later iteration overwrites.
Records with_row(const Records& records, const Array& row, const Transition& move) {
  const Array first_or_later = maximum(row, 0).astype(u32);
  const auto write = [&](const Array& rows, const Array& value) {
    return rows.at(first_or_later).set(value, {.mode = "clip"});
  };
  return tree_map(write, records,
                  Records{move.point.position,
                          {move.diverged, move.steps, move.acceptance, move.point.log_density}});
}

Transition move_from(const ChainRecipe& recipe, const Point& point, const Tuning& tuning,
                     const Array& momentum_key, const Array& key) {
  const Options& options = recipe.options;
  const Array stride = tuning.step_size * sqrt(tuning.inverse_mass);
  const Particle start{point, random::normal(momentum_key, stride.shape(), stride.dtype())};
  const auto max_depth = static_cast<int>(options.max_depth.value);
  return options.algorithm == Algorithm::kNuts
             ? nuts_transition(recipe.density, start, stride, key, max_depth)
             : hmc_transition(recipe.density, start, stride, key, max_depth,
                              options.trajectory_length / tuning.step_size);
}

}  // namespace

Result<Array> run_chain(const ChainRecipe& recipe, const State<Point>& start) {
  const Options& options = recipe.options;
  const Array& warmup = recipe.warmup.length;
  const std::int64_t draws = options.draws.value;
  const std::int64_t kept_warmup = options.keep_warmup ? options.warmup.value : 0;

  const auto iterate = [&](const Array& i, const Chain& chain) {
    const Array keys = random::split(chain.key, 3);
    const Transition move = move_from(recipe, chain.point, chain.tuning, keys[1], keys[2]);
    const auto retune = [&](const Tuning& tuning) {
      return retuned(tuning, move, i + 1, recipe.warmup, options.target_acceptance);
    };
    const Tuning tuning = cond(i < warmup, retune, [](const Tuning& t) { return t; }, chain.tuning);
    recipe.after_iteration();
    const Array row = options.keep_warmup ? i : i - warmup;
    return Chain{move.point, keys[0], tuning, with_row(chain.records, row, move)};
  };
  const auto [point, key, tuning, records] =
      fori_loop(0, warmup + draws, iterate,
                Chain{start.position, start.key, start_tuning(start.step_size, start.inverse_mass),
                      empty_records(kept_warmup + draws, start.position.position)});

  const auto after_warmup = [&](const Array& rows) { return rows[slice(kept_warmup, none)]; };
  Result<Array> result{after_warmup(records.positions),
                       std::nullopt,
                       tree_map(after_warmup, records.statistics),
                       {point.position, key, tuning.step_size, tuning.inverse_mass}};
  if (options.keep_warmup) result.warmup_draws = records.positions[slice(kept_warmup)];
  return result;
}

}  // namespace weft::mcmc
