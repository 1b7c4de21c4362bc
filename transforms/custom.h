// Steering differentiation: derivative rules of your own, and recomputing instead of storing.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "weft/transforms/batching/axes_spec.h"
#include "weft/transforms/staging/function.h"

namespace weft {
namespace detail {

/// The rule takes the leaves and then their tangents, and gives the results and then theirs.
Arrays custom_jvp_flat(const FlatFunction& f, FlatFunction rule, std::span<const Array> leaves);
Arrays checkpoint_flat(const FlatFunction& f, std::span<const Array> leaves);

/// What the forward function of a `custom_vjp` leaves for reverse mode.
struct ForwardPass {
  Arrays results, residuals;
  /// From the residuals and the results' cotangents to the arguments' cotangents, which may be
  /// absent.
  FlatFunction backward;
};
/// The forward rule, for `custom_jvp_flat`, of a function of which only the reverse rule is known.
FlatFunction rule_from_reverse(std::function<ForwardPass(std::span<const Array>)> forward);

/// One gradient for each leaf of the arguments. The counts are of the leaves in each part of the
/// gradient and in each argument. A part without leaves, such as `none`, stands for zeros.
Arrays gradient_for_each_leaf(const Arrays& gradient, const std::vector<std::size_t>& part_counts,
                              const std::vector<std::size_t>& argument_counts);

/// A function that binds an op around the one that it wraps. `Binder` does so on flat functions,
/// and its `kept` makes the arguments fit for as long as it needs them.
template <class F, class Binder>
class Steered {
 public:
  using WeftWrapped = F;

  Steered(F f, Binder binder, const Site& site)
      : function_(std::move(f)), binder_(std::move(binder)), site_(site) {}

  template <class... Args>
  auto operator()(Args&&... args) const {
    using Tuple = Arguments<F, Args...>;
    const CallSite site(site_.operation, site_.location);
    const Tuple arguments = Binder::kept(Tuple(std::forward<Args>(args)...));
    if (is_eager()) return call_user(function_, Tuple(arguments));
    std::optional<ResultOf<F, Tuple>> result;
    const Arrays leaves =
        binder_(flatten_function(function_, arguments, result), arguments, result);
    return rebuild_like(*result, leaves);
  }

 private:
  mutable F function_;
  Binder binder_;
  Site site_;
};

struct Recompute {
  template <class Tuple>
  static Tuple kept(Tuple arguments) {
    return arguments;
  }

  template <class Tuple, class Result>
  Arrays operator()(const FlatFunction& f, const Tuple& arguments, const Result& /*result*/) const {
    return checkpoint_flat(f, tree_leaves(arguments));
  }
};

// The flat rules below own what they use, because they may run long after the call.

template <class Rule>
struct WithJvp {
  template <class Tuple>
  static Tuple kept(Tuple arguments) {
    return self_contained(std::move(arguments));
  }

  template <class Tuple, class Result>
  Arrays operator()(const FlatFunction& f, const Tuple& arguments,
                    const std::optional<Result>& /*result*/) const {
    const auto flat_rule = [rule = rule, arguments](std::span<const Array> leaves) {
      auto both = std::tuple_cat(rebuild_like(arguments, leaves),
                                 rebuild_like(arguments, leaves.subspan(leaves.size() / 2)));
      auto [y, dy] = call_user(*rule, std::move(both));
      // If the two shared an object, its leaves would count once.
      const std::pair<Result, Result> duals(self_contained(std::move(y)), std::move(dy));
      check_same_structure(duals.first, duals.second);
      return tree_leaves(duals);
    };
    return custom_jvp_flat(f, flat_rule, tree_leaves(arguments));
  }

  std::shared_ptr<Rule> rule;
};

template <class Forward, class Backward>
struct WithVjp {
  /// `backward` gives a gradient for each argument, so no two may share an object.
  template <class... Args>
  static std::tuple<Args...> kept(std::tuple<Args...> arguments) {
    return std::apply(
        [](Args&... each) { return std::tuple<Args...>(self_contained(std::move(each))...); },
        arguments);
  }

  template <class Tuple, class Result>
  Arrays operator()(const FlatFunction& f, const Tuple& arguments,
                    const std::optional<Result>& /*result*/) const {
    const auto flat_forward = [rules = *this, arguments](std::span<const Array> leaves) {
      auto [y, residuals] = call_user(*rules.forward, rebuild_like(arguments, leaves));
      // The result's cotangent needs leaves of its own, even if it is among the residuals.
      const Result result(self_contained(std::move(y)));
      return ForwardPass{
          tree_leaves(result), tree_leaves(residuals),
          rules.flat_backward(std::tuple<decltype(residuals), Result>(residuals, result),
                              leaf_counts_of_parts(arguments, {}))};
    };
    return custom_jvp_flat(f, rule_from_reverse(flat_forward), tree_leaves(arguments));
  }

  template <class Inputs>
  FlatFunction flat_backward(Inputs like, std::vector<std::size_t> argument_counts) const {
    return [backward = backward, like = std::move(like),
            counts = std::move(argument_counts)](std::span<const Array> leaves) {
      const auto gradient = call_user(*backward, rebuild_like(like, leaves));
      // One object may be the gradient of several arguments, as in a sum, and counts for each.
      Arrays of_parts;
      std::vector<std::size_t> part_counts;
      for_each_part(gradient, [&](const auto& part) {
        const Arrays own = tree_leaves(part);
        of_parts.insert(of_parts.end(), own.begin(), own.end());
        part_counts.push_back(own.size());
      });
      return gradient_for_each_leaf(counts.size() > 1 ? of_parts : tree_leaves(gradient),
                                    part_counts, counts);
    };
  }

  std::shared_ptr<Forward> forward;
  std::shared_ptr<Backward> backward;
};

}  // namespace detail

/// `f`, of which reverse mode stores only the arguments, and computes the rest again when it needs
/// it. `f` is traced, as by `jit`.
template <class F = detail::UnaryOperation>
auto checkpoint(F f, Location location = Location::current()) {
  return detail::Steered<F, detail::Recompute>(std::move(f), {}, {"checkpoint", location});
}

/// `f`, differentiated by `rule(x..., dx...)`, which gives `std::pair{y, dy}` and must be linear in
/// the tangents. It serves forward and reverse mode. An argument that is not differentiated has a
/// tangent of zeros. `f` must take what it is differentiated by as arguments, and not capture it.
template <class F = detail::UnaryOperation, class Rule>
auto custom_jvp(F f, Rule rule, Location location = Location::current()) {
  return detail::Steered<F, detail::WithJvp<Rule>>(
      std::move(f), {std::make_shared<Rule>(std::move(rule))}, {"custom_jvp", location});
}

/// `f`, differentiated in reverse mode by two functions. `forward(x...)` gives
/// `std::pair{y, residuals}`, and `backward(residuals, dy)` gives the gradient, or a tuple with a
/// gradient or `none` for each argument. `backward` runs after the call has returned, so it must
/// not capture local variables by reference. Forward mode throws.
template <class F = detail::UnaryOperation, class Forward, class Backward>
auto custom_vjp(F f, Forward forward, Backward backward, Location location = Location::current()) {
  return detail::Steered<F, detail::WithVjp<Forward, Backward>>(
      std::move(f),
      {std::make_shared<Forward>(std::move(forward)),
       std::make_shared<Backward>(std::move(backward))},
      {"custom_vjp", location});
}

}  // namespace weft
