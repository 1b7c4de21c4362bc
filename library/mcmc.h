// Hamiltonian Monte Carlo for any log density over any tree. A whole chain is one compiled program:
//
//   const auto result = mcmc::sample(log_density, init, random::key(0), {.chains = 4});
//   mcmc::summary(result);
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/core/ops/options.h"
#include "weft/runtime/device.h"
#include "weft/transforms/jit.h"
#include "weft/transforms/staging/function.h"
#include "weft/transforms/vmap.h"

namespace weft::mcmc {

enum class ChainMethod : std::uint8_t {
  /// One after another.
  kSequential,
  /// In step with each other on one device, by `vmap`.
  kVectorized,
  /// On a device each, by `pmap`. With too few devices it warns, and runs them one after another.
  kParallel,
};

enum class Algorithm : std::uint8_t {
  /// The No-U-Turn sampler, which finds the length of each trajectory by itself.
  kNuts,
  /// Plain HMC, with trajectories of `trajectory_length` on average.
  kHmc,
};

struct Options {
  /// The iterations of each chain that tune its step size and its mass matrix.
  detail::AnyInteger warmup = 1000;
  /// The iterations of each chain after those.
  detail::AnyInteger draws = 1000;
  /// By default, as many as there are initial values or keys.
  detail::OptionalInteger chains = none;
  ChainMethod chain_method = ChainMethod::kParallel;
  /// Where parallel chains run. By default, on the first of `local_devices()`.
  std::vector<Device> devices = {};
  Algorithm algorithm = Algorithm::kNuts;
  /// The mean acceptance rate that warm-up aims for. A higher one means smaller steps.
  double target_acceptance = 0.8;
  /// The step size that warm-up starts from.
  double step_size = 1;
  /// A trajectory has fewer than 2^max_depth leapfrog steps.
  detail::AnyInteger max_depth = 10;
  /// For `kHmc`: the mean of the step size times the steps. The default is best for a Gaussian.
  double trajectory_length = 1.57;
  /// Whether the result has `warmup_draws`.
  detail::Flag keep_warmup = false;
  /// Called after each iteration with the iterations of all chains that are done, and their total.
  /// Calls never overlap, but may come from other threads. An exception ends the sampling.
  std::function<void(std::int64_t done, std::int64_t total)> progress = {};
};

/// Where the chains have got to, for `resume`. It is a tree, whose arrays have a row for each
/// chain.
template <class Position>
struct State {
  Position position;
  Array key;
  Array step_size;
  /// The diagonal: warm-up's estimate of the variance of each element, in the order of the leaves.
  Array inverse_mass;
};

/// What happened on the way to each draw. The axes are [chain, draw].
struct Statistics {
  /// Whether the trajectory's energy blew up. If any did, the draws may be biased.
  Array diverged;
  /// The leapfrog steps, each of which costs a gradient.
  Array steps;
  /// The probability of acceptance. For NUTS, its mean over the trajectory.
  Array acceptance;
  Array log_density;
};

/// What sampling gives. It is a tree. `Draw` differs from `Position` only after `constrain`.
template <class Draw, class Position = Draw>
struct Result {
  /// A tree like the initial value, with the leading axes [chain, draw].
  Draw draws;
  /// The same for warm-up, with `keep_warmup`.
  std::optional<Draw> warmup_draws;
  Statistics statistics;
  State<Position> state;
};

/// An initial value for each chain. A bare vector would be one tree.
template <class Position>
struct PerChain {
  PerChain(std::vector<Position> list) : values(std::move(list)) {}
  PerChain(std::initializer_list<Position> list) : values(list) {}
  std::vector<Position> values;
};

/// What `diagnose` finds. It prints as a table.
struct Summary {
  /// One element of one leaf, over all chains.
  struct Row {
    /// Such as "layers.0.w[2,1]".
    std::string name;
    double mean, sd;
    /// The narrowest interval that holds 89% of the draws.
    double low, high;
    /// The effective sample size, and the split R-hat. They are NaN with fewer than 4 draws.
    double n_eff, r_hat;
  };
  std::vector<Row> rows;
  /// How many trajectories diverged. Draws alone do not tell.
  std::optional<std::int64_t> divergences;
};

/// The table, with no line break at its end. It also lets fmt print a summary.
std::string format_as(const Summary& summary);
std::ostream& operator<<(std::ostream& out, const Summary& summary);

}  // namespace weft::mcmc

namespace weft::detail {

/// A log density of the leaves of a tree, with their `tree_paths` for errors.
struct FlatDensity {
  std::function<Array(const Arrays&)> function;
  std::vector<std::string> paths;
};

/// `inits` has the leaves of one tree for all chains, or of one for each.
mcmc::Result<Arrays> sample_leaves(const FlatDensity& density, const std::vector<Arrays>& inits,
                                   bool is_per_chain, const Array& key,
                                   const mcmc::Options& options);
mcmc::Result<Arrays> resume_leaves(const FlatDensity& density, const mcmc::State<Arrays>& state,
                                   const mcmc::Options& options);
mcmc::Summary diagnose_leaves(const Arrays& draws, const std::vector<std::string>& paths,
                              const std::optional<Array>& diverged);
void print_summary(const mcmc::Summary& summary);
[[noreturn]] void throw_no_initial_values();

/// It refers to both arguments.
template <class F, class Position>
FlatDensity flatten_density(F& log_density, const Position& like) {
  static_assert(std::is_invocable_r_v<Array, F&, Position>,
                "The log density must take a tree like the initial value, and return an Array. "
                "For a start for each chain, pass mcmc::PerChain(list).");
  const auto flat = [&](const Arrays& leaves) -> Array {
    return call_user(log_density, std::tuple<Position>(tree_unflatten(like, leaves)));
  };
  return {flat, tree_paths(like)};
}

template <class Position>
mcmc::Result<Position> unflatten_result(const Position& like, const mcmc::Result<Arrays>& flat) {
  const auto& [position, key, step_size, inverse_mass] = flat.state;
  mcmc::Result<Position> result{tree_unflatten(like, flat.draws),
                                std::nullopt,
                                flat.statistics,
                                {tree_unflatten(like, position), key, step_size, inverse_mass}};
  if (flat.warmup_draws) result.warmup_draws.emplace(tree_unflatten(like, *flat.warmup_draws));
  return result;
}

}  // namespace weft::detail

namespace weft::mcmc {

/// Draws from the distribution whose density is proportional to `exp(log_density(x))`, where `x` is
/// a tree of floats like `init`. All chains start at `init`, where the density must be finite.
/// `key` is one key, or a row for each chain. The density is traced once, and may capture its data.
template <class F = detail::UnaryOperation, class Init>
auto sample(F log_density, const Init& init, const Operand& key, const Options& options = {}) {
  const detail::CallSite site("mcmc::sample", key.location());
  const detail::Carried<Init>& like = init;
  return detail::unflatten_result(
      like, detail::sample_leaves(detail::flatten_density(log_density, like), {tree_leaves(like)},
                                  false, key, options));
}

/// The same, with a start for each chain: `sample(log_density, PerChain{a, b}, key)`.
template <class F = detail::UnaryOperation, class Init>
auto sample(F log_density, const PerChain<Init>& inits, const Operand& key,
            const Options& options = {}) {
  const detail::CallSite site("mcmc::sample", key.location());
  const std::vector<detail::Carried<Init>> trees(inits.values.begin(), inits.values.end());
  if (trees.empty()) detail::throw_no_initial_values();
  std::vector<detail::Arrays> leaves;
  for (const auto& tree : trees) {
    detail::check_same_structure(trees[0], tree);
    leaves.push_back(tree_leaves(tree));
  }
  return detail::unflatten_result(
      trees[0], detail::sample_leaves(detail::flatten_density(log_density, trees[0]), leaves, true,
                                      key, options));
}

/// More draws of the chains that ended in `state`, with their tuning. It ignores the options of
/// warm-up, so it can take those that `sample` took.
template <class F = detail::UnaryOperation, class Position>
Result<Position> resume(F log_density, const State<Position>& state, const Options& options = {},
                        Location location = Location::current()) {
  const detail::CallSite site("mcmc::resume", location);
  const auto& [position, key, step_size, inverse_mass] = state;
  return detail::unflatten_result(
      position,
      detail::resume_leaves(detail::flatten_density(log_density, position),
                            {tree_leaves(position), key, step_size, inverse_mass}, options));
}

/// The result with `to_support(draw)` for each draw, which may be any tree. The state stays as it
/// is, so the chains can go on.
template <class Draw, class Position, class F = detail::UnaryOperation>
auto constrain(const Result<Draw, Position>& result, F to_support,
               Location location = Location::current()) {
  const detail::CallSite site("mcmc::constrain", location);
  const auto of_all = jit(vmap(vmap(std::move(to_support))));
  Result<decltype(of_all(result.draws)), Position> mapped{of_all(result.draws), std::nullopt,
                                                          result.statistics, result.state};
  if (result.warmup_draws) mapped.warmup_draws.emplace(of_all(*result.warmup_draws));
  return mapped;
}

/// The moments and the diagnostics of each element of a tree with the leading axes [chain, draw].
template <class Draw>
Summary diagnose(const Draw& draws, Location location = Location::current()) {
  return detail::public_call("mcmc::diagnose", location, [&] {
    return detail::diagnose_leaves(tree_leaves(draws), tree_paths(draws), std::nullopt);
  });
}

/// The same for the draws of a result, with its divergences.
template <class Draw, class Position>
Summary diagnose(const Result<Draw, Position>& result, Location location = Location::current()) {
  return detail::public_call("mcmc::diagnose", location, [&] {
    return detail::diagnose_leaves(tree_leaves(result.draws), tree_paths(result.draws),
                                   result.statistics.diverged);
  });
}

/// Prints `diagnose` of a result, or of draws, to `std::cout`, and gives it too.
template <class ResultOrDraws>
Summary summary(const ResultOrDraws& result, Location location = Location::current()) {
  const detail::CallSite site("mcmc::summary", location);
  Summary table = diagnose(result);
  detail::print_summary(table);
  return table;
}

}  // namespace weft::mcmc
