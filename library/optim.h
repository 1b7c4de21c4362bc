// Optimisers, gradient clipping and learning-rate schedules, as pure functions over trees:
//
//   const optim::Optimizer optimizer = optim::adam(1e-3);
//   optim::State<Params> state = optimizer.init(params);
//   std::tie(params, state) = optimizer.update(params, grad(loss)(params), state);
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/core/array.h"
#include "weft/core/ops/options.h"
#include "weft/core/tree.h"

namespace weft::optim {

/// A learning rate for each step, counted from 0: a number, a scalar array, or a function from the
/// step to either.
class Schedule {
 public:
  template <std::convertible_to<Array> Rate>
  Schedule(const Rate& rate) : rate_at_([value = Array(rate)](const Array&) { return value; }) {}
  template <class F>
    requires(!std::same_as<F, Schedule>) && std::is_invocable_r_v<Array, F&, const Array&>
  Schedule(F rate_at) : rate_at_(std::move(rate_at)) {}

  /// The rate at a step.
  Array operator()(const Array& step) const { return rate_at_(step); }

 private:
  std::function<Array(const Array&)> rate_at_;
};

/// A straight line from `initial` to `final` over `steps`, and `final` from there on.
Schedule linear_schedule(double initial, double final, std::int64_t steps,
                         Location location = Location::current());

struct DecayOptions {
  /// Whether the rate drops all at once, every `steps` steps.
  detail::Flag staircase = false;
};
/// `initial`, multiplied by `factor` over each `steps` steps.
Schedule exponential_decay(double initial, std::int64_t steps, double factor,
                           const DecayOptions& options = {},
                           Location location = Location::current());
/// Half a cosine wave from `initial` down to `alpha * initial` over `steps`.
Schedule cosine_decay_schedule(double initial, std::int64_t steps, double alpha = 0,
                               Location location = Location::current());
/// A line from `initial` up to `peak`, then half a cosine wave down to `final` at `total_steps`.
Schedule warmup_cosine_decay_schedule(double initial, double peak, std::int64_t warmup_steps,
                                      std::int64_t total_steps, double final = 0,
                                      Location location = Location::current());
/// `initial`, multiplied by each factor from its step on.
Schedule piecewise_constant_schedule(double initial, std::map<std::int64_t, double> factors);

/// What an optimiser remembers between steps. It is a tree.
template <class Params>
struct State {
  /// The updates so far, as an i32.
  Array step;
  /// The running average of the gradients, and that of their squares, if the optimiser uses them.
  std::optional<Params> first_moment, second_moment;
};

/// A rule for updating any tree of parameters. Leaves keep their dtypes, and those that are not
/// floats never change.
class Optimizer {
 public:
  /// One leaf's share of the parameters and the state.
  struct Leaf {
    Array value, gradient, first_moment, second_moment;
  };
  /// Advances a leaf's moments, and gives the direction that the learning rate scales.
  using Direction = std::function<Array(Leaf& leaf, const Array& step)>;

  /// An optimiser of your own, which keeps 0, 1 or 2 moments for each leaf.
  Optimizer(Schedule rate, int moment_count, Direction direction)
      : rate_(std::move(rate)), moment_count_(moment_count), direction_(std::move(direction)) {}

  /// The state before the first step.
  template <class Params>
  State<Params> init(const Params& params, Location location = Location::current()) const {
    return detail::public_call("optim::init", location, [&] {
      State<Params> state{first_step(), {}, {}};
      if (moment_count_ > 0) state.first_moment = tree_map(zero_moment, params);
      if (moment_count_ > 1) state.second_moment = tree_map(zero_moment, params);
      return state;
    });
  }

  /// The parameters and the state after one step against `gradients`.
  template <class Params>
  std::pair<Params, State<Params>> update(const Params& params, const Params& gradients,
                                          const State<Params>& state,
                                          Location location = Location::current()) const {
    return detail::public_call(
        "optim::update", location, [&]() -> std::pair<Params, State<Params>> {
          detail::check_same_structure(params, gradients);
          const Leaves next = update_leaves({tree_leaves(params), tree_leaves(state.first_moment),
                                             tree_leaves(state.second_moment), state.step},
                                            tree_leaves(gradients));
          return {tree_unflatten(params, next.values),
                  {next.step, tree_unflatten(state.first_moment, next.first_moments),
                   tree_unflatten(state.second_moment, next.second_moments)}};
        });
  }

 private:
  struct Leaves {
    std::vector<Array> values, first_moments, second_moments;
    Array step;
  };

  static Array first_step();
  static Array zero_moment(const Array& leaf);
  Leaves update_leaves(Leaves leaves, const std::vector<Array>& gradients) const;

  Schedule rate_;
  int moment_count_;
  Direction direction_;
};

struct SgdOptions {
  double momentum = 0;
  detail::Flag nesterov = false;
};
/// Gradient descent.
Optimizer sgd(Schedule rate, const SgdOptions& options = {});

struct AdamOptions {
  /// How much of each running average is kept at each step.
  double b1 = 0.9;
  double b2 = 0.999;
  double eps = 1e-8;
};
/// Adam: the average gradient, divided by the root of the average square.
Optimizer adam(Schedule rate, const AdamOptions& options = {});

struct AdamWOptions {
  double b1 = 0.9;
  double b2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 1e-4;
};
/// Adam, with parameters that also shrink by `rate * weight_decay` at each step.
Optimizer adamw(Schedule rate, const AdamWOptions& options = {});

}  // namespace weft::optim

namespace weft::detail {
Array norm_of_leaves(const std::vector<Array>& leaves);
std::vector<Array> clip_norm_of_leaves(std::vector<Array> leaves, const Array& max_norm);
Array clip_leaf(const Array& leaf, const Array& limit);
}  // namespace weft::detail

namespace weft::optim {

/// The Euclidean norm of all elements of a tree together.
template <class T>
Array global_norm(const T& tree, Location location = Location::current()) {
  return detail::public_call("optim::global_norm", location,
                             [&] { return detail::norm_of_leaves(tree_leaves(tree)); });
}

/// The tree, scaled down if need be so that its `global_norm` is at most `max_norm`.
template <class T>
T clip_by_global_norm(const T& tree, const Operand& max_norm) {
  return detail::public_call("optim::clip_by_global_norm", max_norm.location(), [&] {
    return tree_unflatten(tree, detail::clip_norm_of_leaves(tree_leaves(tree), max_norm));
  });
}

/// The tree with each element limited to [-limit, limit].
template <class T>
T clip_by_value(const T& tree, const Operand& limit) {
  return detail::public_call("optim::clip_by_value", limit.location(), [&]() -> T {
    return tree_map([&](const Array& leaf) { return detail::clip_leaf(leaf, limit); }, tree);
  });
}

}  // namespace weft::optim
