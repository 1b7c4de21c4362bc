// Checking what the user asks for, starting the chains, and mapping one chain over all of them.
#include <algorithm>
#include <cmath>
#include <cstdio>

#include "weft/base/lists.h"
#include "weft/core/default_floats.h"
#include "weft/core/ops/internal.h"
#include "weft/core/placement.h"
#include "weft/core/trace/trace.h"
#include "weft/library/mcmc.h"
#include "weft/library/mcmc/chain.h"
#include "weft/library/mcmc/layout.h"
#include "weft/library/mcmc/progress.h"
#include "weft/library/random.h"
#include "weft/transforms/control.h"
#include "weft/transforms/grad.h"
#include "weft/transforms/pmap.h"

namespace weft::mcmc {

using namespace detail;

namespace {

void check_range(const char* option, std::int64_t value, std::int64_t least, std::int64_t most) {
  if (value < least || value > most) {
    fail("{} is {}, and must be from {} to {}", option, value, least, most);
  }
}

void check_positive(const char* option, double value) {
  if (!(value > 0 && std::isfinite(value))) fail("{} is {}, and must be positive", option, value);
}

void check(const Options& options) {
  // Iterations and leapfrog steps are counted in i32.
  constexpr std::int64_t kMaxCount = 1'000'000'000, kMaxDepth = 30;
  check_range("warmup", options.warmup.value, 0, kMaxCount);
  check_range("draws", options.draws.value, 0, kMaxCount);
  check_range("chains", options.chains.value_or(1), 1, kMaxCount);
  check_range("max_depth", options.max_depth.value, 1, kMaxDepth);
  check_positive("step_size", options.step_size);
  check_positive("trajectory_length", options.trajectory_length);
  if (!(options.target_acceptance > 0 && options.target_acceptance < 1)) {
    fail("target_acceptance is {}, and must lie between 0 and 1", options.target_acceptance);
  }
}

/// The user's function runs here, and nowhere else.
Density trace_density(const FlatDensity& density, const Layout& layout) {
  const auto of_vector = [&](std::span<const Array> inputs) {
    const Array value = density.function(layout.unravel(inputs[0]));
    if (value.ndim() != 0 || !is_float(value.dtype())) {
      fail("the log density must be one float, not {}: sum its terms", value.type());
    }
    return Arrays{value.astype(layout.dtype())};
  };
  const auto with_gradient = [&](std::span<const Array> inputs) {
    return tree_leaves(value_and_gradient(of_vector, inputs));
  };
  const std::vector<ir::Type> types{{layout.dtype(), layout.size()}};
  return [traced = trace(current_site().operation, with_gradient, types)](const Array& position) {
    const Arrays results = eval(traced.program, joined(traced.captured, Arrays{position}));
    return Point{position, results[0], results[1]};
  };
}

void check_starts(const Point& starts, const Layout& layout) {
  if (!is_eager()) {
    const Array is_finite = all(isfinite(starts.log_density)) && all(isfinite(starts.gradient));
    bind_all(ir::kCheck({"the log density or its gradient is not finite where a chain starts"}),
             Arrays{is_finite});
    return;
  }
  const auto is_bad = [](double x) { return !std::isfinite(x); };
  const auto values = starts.log_density.to_vector<double>();
  if (const auto bad = std::ranges::find_if(values, is_bad); bad != values.end()) {
    fail("the log density is {} where chain {} starts: start where it is finite",
         std::isnan(*bad) ? NAN : *bad, bad - values.begin());
  }
  const auto slopes = starts.gradient.to_vector<double>();
  if (const auto bad = std::ranges::find_if(slopes, is_bad); bad != slopes.end()) {
    const std::int64_t element = bad - slopes.begin();
    fail("the gradient in {} is not finite where chain {} starts: start somewhere else",
         layout.name_at(element % layout.size()), element / layout.size());
  }
}

std::vector<Device> devices_of(const Options& options) {
  return options.devices.empty() ? local_devices() : options.devices;
}

ChainMethod method_for(const Options& options, std::int64_t chains) {
  if (options.chain_method != ChainMethod::kParallel) return options.chain_method;
  if (chains == 1 && options.devices.empty()) return ChainMethod::kSequential;
  const std::int64_t devices = std::ssize(devices_of(options));
  if (chains <= devices) return ChainMethod::kParallel;
  const auto& [operation, location] = current_site();
  fmt::println(stderr,
               "{}:{}: {}: warning: {} parallel chains need as many devices, not {}, so they run "
               "sequentially. Use more devices, or another chain method",
               location.file_name(), location.line(), operation, chains, devices);
  return ChainMethod::kSequential;
}

Result<Arrays> unravelled(const Result<Array>& flat, const Layout& layout) {
  const auto& [position, key, step_size, inverse_mass] = flat.state;
  Result<Arrays> result{layout.unravel(flat.draws),
                        std::nullopt,
                        flat.statistics,
                        {layout.unravel(position), key, step_size, inverse_mass}};
  if (flat.warmup_draws) result.warmup_draws = layout.unravel(*flat.warmup_draws);
  return result;
}

Result<Arrays> run_chains(const FlatDensity& log_density, const Layout& layout,
                          const State<Array>& state, const Options& options) {
  const std::int64_t chains = state.position.shape(0);
  Progress progress(options.progress, chains * (options.warmup.value + options.draws.value));
  const Density density = trace_density(log_density, layout);
  // This is a program of its own, so that a bad start is found before any chain has run.
  const State<Point> starts{sequential_map(density, state.position), state.key, state.step_size,
                            state.inverse_mass};
  check_starts(starts.position, layout);

  const ChainMethod method = method_for(options, chains);
  // An effect with no mapped operand happens once for all rows of a `vmap`.
  const auto count = [&] { progress.count(method == ChainMethod::kVectorized ? chains : 1); };
  const ChainRecipe recipe{density, options, plan_warmup(options.warmup.value), count};
  const auto one_chain = [&](const State<Point>& start) {
    return unravelled(run_chain(recipe, start), layout);
  };
  if (method == ChainMethod::kSequential)
    return block_until_ready(sequential_map(one_chain, starts));
  if (method == ChainMethod::kVectorized) return block_until_ready(jit(vmap(one_chain))(starts));
  return block_until_ready(
      pmap(one_chain, {.devices = before(devices_of(options), chains)})(starts));
}

/// A start that is f32 only by default is taken in f64 if the density computes with it in f64.
std::vector<Arrays> widened_if_needed(std::vector<Arrays> inits, const FlatDensity& density) {
  if (std::ranges::none_of(inits[0], is_default)) return inits;
  const Layout layout(inits[0], density.paths, 0);
  const Meetings start = meetings();
  trace_density(density, layout);
  if (meetings_since(start).promotions == 0) return inits;
  for (Arrays& leaves : inits) {
    for (Array& leaf : leaves) leaf = is_default(leaf) ? widen(leaf) : leaf;
  }
  return inits;
}

bool are_keys(const Array& keys) {
  return keys.dtype() == u32 && keys.ndim() == 2 && keys.shape(0) > 0 && keys.shape(1) == 2;
}

void check_state(const State<Arrays>& state, std::int64_t chains, const Layout& layout) {
  const ir::Type sizes{layout.dtype(), chains}, masses{layout.dtype(), {chains, layout.size()}};
  if (state.step_size.type() != sizes || state.inverse_mass.type() != masses) {
    fail("the state's position needs a step_size of {} and an inverse_mass of {}, not {} and {}",
         sizes, masses, state.step_size.type(), state.inverse_mass.type());
  }
}

}  // namespace
}  // namespace weft::mcmc

namespace weft::detail {

using namespace mcmc;

Result<Arrays> sample_leaves(const FlatDensity& density, const std::vector<Arrays>& inits,
                             bool is_per_chain, const Array& key, const Options& options) {
  check(options);
  const bool has_key_each = are_keys(key);
  if (!has_key_each && key.type() != ir::Type{u32, 2}) {
    fail("the key must be a u32[2], or a row of that for each chain, not {}: use random::key",
         key.type());
  }
  const std::int64_t chains =
      options.chains.value_or(!is_per_chain && has_key_each ? key.shape(0) : std::ssize(inits));
  if (is_per_chain && std::ssize(inits) != chains) {
    fail("{} chains have {} initial values: give one for each, or one for all without PerChain",
         chains, inits.size());
  }
  if (has_key_each && key.shape(0) != chains) {
    fail("{} chains have {} keys: give one for each, or one u32[2] for all", chains, key.shape(0));
  }

  const std::vector<Arrays> starts = widened_if_needed(inits, density);
  const Layout layout(starts[0], density.paths, 0);
  Arrays positions;
  for (const Arrays& init : starts) {
    layout.check_fits(init, std::ssize(positions));
    positions.push_back(layout.ravel(init));
  }
  const Shape rows{chains, layout.size()};
  const State<Array> state{
      broadcast_to(stack(positions), rows), has_key_each ? key : random::split(key, chains),
      full(chains, options.step_size, layout.dtype()), ones(rows, layout.dtype())};
  return run_chains(density, layout, state, options);
}

Result<Arrays> resume_leaves(const FlatDensity& density, const State<Arrays>& state,
                             const Options& options) {
  Options tuned = options;
  tuned.warmup = 0;
  tuned.keep_warmup = false;
  check(tuned);
  if (!are_keys(state.key)) {
    fail("the state's key must have a u32[2] for each chain, and is {}", state.key.type());
  }
  const std::int64_t chains = state.key.shape(0);
  if (options.chains.value_or(chains) != chains) {
    fail("chains is {}, but the state has {}: leave it out", *options.chains, chains);
  }
  for (std::size_t i = 0; i < state.position.size(); ++i) {
    if (const Array& leaf = state.position[i]; leaf.ndim() == 0 || leaf.shape(0) != chains) {
      fail("the state has keys for {} chains, but {} is {}, which lacks a row for each", chains,
           leaf_name(density.paths[i]), leaf.type());
    }
  }
  const Layout layout(state.position, density.paths, 1);
  check_state(state, chains, layout);
  return run_chains(density, layout,
                    {layout.ravel(state.position), state.key, state.step_size, state.inverse_mass},
                    tuned);
}

void throw_no_initial_values() { fail("PerChain has no initial values: give one for each chain"); }

}  // namespace weft::detail
