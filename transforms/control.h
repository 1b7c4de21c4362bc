// Branches and loops that can depend on traced values, and that compile to native ones.
//
// Their functions are traced at once and never stored, so they may capture anything by reference.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/core/ops/options.h"
#include "weft/transforms/staging/function.h"

namespace weft {

/// As `max_steps`: there is no bound, and reverse mode computes steps again from checkpoints.
inline constexpr std::int64_t unlimited = INT64_MAX;

struct LoopOptions {
  /// A bound on the trips, which reverse mode needs if their number is not known when tracing. The
  /// loop throws if it is not done by then. Reverse mode stores this many steps, so keep it tight,
  /// or make it `unlimited`.
  detail::OptionalInteger max_steps = none;
};

struct ScanOptions {
  /// The number of steps. It is needed only if there are no `xs`.
  detail::OptionalInteger length = none;
  /// Whether to go from the last row to the first. The results still line up with `xs`.
  detail::Flag reverse = false;
};

namespace detail {

// These take and give leaves with their weakness, which decides the types that results settle to.

Arrays cond_flat(const Array& index, std::span<const FlatFunction> branches,
                 std::span<const Array> operands);
Arrays while_flat(const FlatFunction& test, const FlatFunction& body, Arrays init,
                  const LoopOptions& options);
/// The body takes the index and then the carry.
Arrays fori_flat(const Operand& low, const Operand& high, const FlatFunction& body,
                 const Arrays& init, const LoopOptions& options);
/// The body takes the carry and then a row of each of `xs`, and gives the carry and then the rows
/// of the results.
Arrays scan_flat(const FlatFunction& body, Arrays init, const Arrays& xs,
                 const ScanOptions& options);

/// 1 if a scalar is not zero, and else 0.
Array index_of_truth(const Array& predicate);
/// A scalar integer as an i32 index among `count` branches.
Array index_of_case(const Array& index, std::size_t count);

[[noreturn]] void throw_structure_changes(const char* what, const std::vector<std::string>& first,
                                          const std::vector<std::string>& second);

template <class T>
void check_structure_kept(const char* what, const T& first, const T& second) {
  if (structure_of(first) != structure_of(second)) {
    throw_structure_changes(what, tree_paths(first), tree_paths(second));
  }
}

/// A tree like `like` that has the next of `leaves`, which are dropped from the span.
template <class T>
T take_tree(const T& like, std::span<const Array>& leaves) {
  return map_leaves(like, [&](const Array&) {
    const Array& leaf = leaves.front();
    leaves = leaves.subspan(1);
    return leaf;
  });
}

template <class T>
T with_leaves(const T& like, std::span<const Array> leaves) {
  return take_tree(like, leaves);
}

template <class Result, class Returned>
inline constexpr bool kBranchFits =
    std::is_convertible_v<Returned, Result> || std::is_same_v<Result, Refused>;

/// What a branch has returned, as the type that the first one returns.
template <class Result, class Returned>
Result like_first(Returned returned) {
  if constexpr (std::is_convertible_v<Returned, Result>) return Result(std::move(returned));
  __builtin_unreachable();
}

template <class First, class... Others, class... Args>
auto call_branch(const Array& index, std::tuple<First&, Others&...> branches, Args&&... args) {
  using Tuple = Arguments<std::remove_const_t<First>, Args...>;
  using Result = ResultOf<First, Tuple>;
  // This also instantiates every branch. Clang 21 loses vtables if the lambda below is first to.
  static_assert((kBranchFits<Result, ResultOf<Others, Tuple>> && ...),
                "All branches must return the same type of tree.");
  const Tuple arguments(std::forward<Args>(args)...);
  std::optional<Result> result;
  const auto flatten = [&](auto& branch) -> FlatFunction {
    return [&](std::span<const Array> leaves) {
      auto returned = like_first<Result>(call_user(branch, rebuild_like(arguments, leaves)));
      if (result) check_structure_kept("the branches' results", *result, returned);
      return tree_leaves(result.emplace(std::move(returned)));
    };
  };
  const auto flat = std::apply(
      [&](auto&... branch) { return std::vector<FlatFunction>{flatten(branch)...}; }, branches);
  const Arrays leaves = cond_flat(index, flat, tree_leaves(arguments));
  return with_leaves(*result, leaves);
}

template <std::size_t I, class Result, class... Parameters>
  requires(I < sizeof...(Parameters))
Carried<std::tuple_element_t<I, std::tuple<Parameters...>>> parameter_of(
    const std::function<Result(Parameters...)>&);

/// The type of parameter `I`, for a function that is not generic.
template <class F, std::size_t I>
using Parameter = decltype(parameter_of<I>(std::function(std::declval<F>())));

template <class Body, std::size_t I, class Init>
auto deduce_carry() {
  if constexpr (requires { typename Parameter<Body, I>; }) {
    return std::type_identity<Parameter<Body, I>>();
  } else {
    return std::type_identity<Carried<Init>>();
  }
}

/// A loop carries what its body takes as parameter `I`. If the body is generic, `Init` decides.
template <class Body, std::size_t I, class Init>
using CarryOf = typename decltype(deduce_carry<Body, I, Init>())::type;

/// A loop's initial value as the type that it carries.
template <class State, class Init>
State first_carry(const Init& init) {
  static_assert(std::is_convertible_v<const Init&, State>,
                "A loop must start from the type of tree that its body takes as the carry.");
  if constexpr (std::is_convertible_v<const Init&, State>) return init;
  __builtin_unreachable();
}

/// The leaves of what a loop's body has returned as the next carry.
template <class State, class Returned>
Arrays next_carry(const State& init, Returned returned) {
  constexpr bool kIsRefused = std::is_same_v<Returned, Refused>;
  static_assert(kIsRefused || std::is_convertible_v<Returned, State>,
                "The body of a loop must return the type of tree that it takes as its carry.");
  if constexpr (!kIsRefused && std::is_convertible_v<Returned, State>) {
    const State next(std::move(returned));
    check_structure_kept("the carry and what the body returns for it", init, next);
    return tree_leaves(next);
  }
  __builtin_unreachable();
}

/// What a scan's body has returned, if that has the two parts that it must.
template <class Step>
auto carry_and_row(Step step) {
  static_assert(TupleTree<Step> || std::is_same_v<Step, Refused>,
                "The body of a scan must return std::pair{carry, y}.");
  if constexpr (TupleTree<Step>) {
    return step;
  } else {
    return std::pair<Refused, Refused>();
  }
}

/// Calls a scan's body, which need not take the row if that is `none`.
template <class Body, class State, class Row>
auto call_step(Body& body, State carry, Row row) {
  if constexpr (std::is_same_v<Row, None> && takes<Body, State>()) {
    return carry_and_row(call_user(body, std::tuple<State>(std::move(carry))));
  } else {
    return carry_and_row(call_user(body, std::tuple<State, Row>(std::move(carry), std::move(row))));
  }
}

}  // namespace detail

/// `on_true(args...)` if the scalar `predicate` is not zero, and else `on_false(args...)`. Only
/// that branch runs. Both must give the same types, but a bare number takes the other's dtype.
template <class OnTrue = detail::UnaryOperation, class OnFalse = detail::UnaryOperation,
          class... Args>
auto cond(const Operand& predicate, OnTrue on_true, OnFalse on_false, Args&&... args) {
  const detail::CallSite site("cond", predicate.location());
  return detail::call_branch(detail::index_of_truth(predicate), std::tie(on_false, on_true),
                             std::forward<Args>(args)...);
}

/// Calls the branch at a scalar `index`, which is clamped into range, on `args`.
template <class... Branches, class... Args>
auto switch_case(const Operand& index, std::tuple<Branches...> branches, Args&&... args) {
  static_assert(sizeof...(Branches) > 0, "switch_case needs a branch.");
  const detail::CallSite site("switch_case", index.location());
  return detail::call_branch(detail::index_of_case(index, sizeof...(Branches)),
                             std::apply([](auto&... all) { return std::tie(all...); }, branches),
                             std::forward<Args>(args)...);
}

/// `while (test(carry)) carry = body(carry);`, from `init`. The carry keeps its types, except that
/// a bare number in `init` takes the dtype that the body gives it.
template <class Test, class Body, class Init = detail::Parameter<Body, 0>>
auto while_loop(Test test, Body body, const Init& init, const LoopOptions& options = {},
                Location location = Location::current()) {
  using State = detail::CarryOf<Body, 0, Init>;
  const detail::CallSite site("while_loop", location);
  const auto start = detail::first_carry<State>(init);
  const auto call = [&](auto& f, std::span<const Array> leaves) {
    return detail::call_user(f, std::tuple<State>(detail::with_leaves(start, leaves)));
  };
  const auto flat_test = [&](std::span<const Array> leaves) {
    const Array goes_on = call(test, leaves);
    return detail::Arrays{goes_on};
  };
  const auto flat_body = [&](std::span<const Array> leaves) {
    return detail::next_carry(start, call(body, leaves));
  };
  return detail::with_leaves(start,
                             detail::while_flat(flat_test, flat_body, tree_leaves(start), options));
}

/// `for (i = low; i < high; ++i) carry = body(i, carry);`, from `init`. The bounds may be traced,
/// and then reverse mode needs `max_steps`.
template <class Body, class Init = detail::Parameter<Body, 1>>
auto fori_loop(const Operand& low, const Operand& high, Body body, const Init& init,
               const LoopOptions& options = {}) {
  using State = detail::CarryOf<Body, 1, Init>;
  const detail::CallSite site("fori_loop", low.location());
  const auto start = detail::first_carry<State>(init);
  const auto flat_body = [&](std::span<const Array> leaves) {
    std::tuple<Array, State> arguments(leaves[0], detail::with_leaves(start, leaves.subspan(1)));
    return detail::next_carry(start, detail::call_user(body, std::move(arguments)));
  };
  return detail::with_leaves(start,
                             detail::fori_flat(low, high, flat_body, tree_leaves(start), options));
}

/// Runs `{carry, y} = body(carry, x)` for each row `x` of `xs`, and gives the last carry and the
/// stacked `y`s. If `xs` is `none` the body takes the carry alone, and `y` may be `none` too.
template <class Body, class Init = detail::Parameter<Body, 0>, class Xs>
auto scan(Body body, const Init& init, const Xs& xs, const ScanOptions& options = {},
          Location location = Location::current()) {
  using State = detail::CarryOf<Body, 0, Init>;
  using Row = detail::Carried<Xs>;
  using Step = decltype(detail::call_step(body, std::declval<State>(), std::declval<Row>()));
  using Ys = std::tuple_element_t<1, Step>;

  const detail::CallSite site("scan", location);
  const auto start = detail::first_carry<State>(init);
  const Row& rows = xs;
  std::optional<Ys> ys;
  const auto flat_body = [&](std::span<const Array> leaves) {
    State carry = detail::take_tree(start, leaves);
    auto [next, y] = detail::call_step(body, std::move(carry), detail::take_tree(rows, leaves));
    detail::Arrays results = detail::next_carry(start, std::move(next));
    for (Array& leaf : tree_leaves(ys.emplace(std::move(y)))) results.push_back(std::move(leaf));
    return results;
  };
  const detail::Arrays results =
      detail::scan_flat(flat_body, tree_leaves(start), tree_leaves(rows), options);
  std::span<const Array> leaves = results;
  State last = detail::take_tree(start, leaves);
  return std::pair<State, Ys>(std::move(last), detail::take_tree(*ys, leaves));
}

/// `f` of each row of `xs`, stacked. Unlike `vmap` it holds one row's temporaries at a time.
template <class F = detail::UnaryOperation, class Xs>
auto sequential_map(F f, const Xs& xs, Location location = Location::current()) {
  const detail::CallSite site("sequential_map", location);
  const auto step = [&](None carry, Xs row) {
    return std::pair(carry, detail::call_user(f, std::tuple<Xs>(std::move(row))));
  };
  return scan(step, none, xs).second;
}

}  // namespace weft
