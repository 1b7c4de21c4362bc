// How a C++ function over trees and numbers becomes the flat function that transformations take.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

#include "weft/core/bind.h"
#include "weft/core/tree.h"

namespace weft::detail {

/// The default for a transformation's function type. It picks Weft's `sin` in `grad(sin)`.
using UnaryOperation = Array (*)(Operand);

template <class T>
struct Carry {
  using Type = std::conditional_t<Number<T> || std::is_same_v<T, Operand>, Array, T>;
};
template <>
struct Carry<void> {
  using Type = None;
};
/// What a `T` becomes when it is returned or carried: numbers turn into arrays, also inside pairs
/// and tuples, and `void` into `None`.
template <class T>
using Carried = typename Carry<std::decay_t<T>>::Type;
template <class A, class B>
struct Carry<std::pair<A, B>> {
  using Type = std::pair<Carried<A>, Carried<B>>;
};
template <class... Ts>
struct Carry<std::tuple<Ts...>> {
  using Type = std::tuple<Carried<Ts>...>;
};

/// Argument `I` as it is passed on: unchanged if bit `I` of the mask is set, else `Carried`.
template <unsigned long kMask, std::size_t I, class Arg>
using Passed = std::conditional_t<(kMask >> I) & 1, Arg, Carried<Arg>>;

/// Finds the fewest numbers that must stay numbers for `F` to take the arguments. `kMask` runs over
/// the subsets of `kNumbers`, in ascending order.
template <class F, unsigned long kNumbers, unsigned long kMask, class... Args, std::size_t... I>
auto choose_arguments(std::index_sequence<I...> indices) {
  if constexpr (std::is_invocable_v<F&, Passed<kMask, I, Args>...>) {
    return std::type_identity<std::tuple<Passed<kMask, I, Args>...>>();
  } else if constexpr (kMask != kNumbers) {
    return choose_arguments<F, kNumbers, (kMask - kNumbers) & kNumbers, Args...>(indices);
  } else {
    return std::type_identity<std::tuple<Carried<Args>...>>();  // `call_user` refuses it.
  }
}

template <class F, class... Args>
auto deduce_arguments() {
  if constexpr (requires { typename F::WeftWrapped; }) {
    return deduce_arguments<typename F::WeftWrapped, Args...>();
  } else {
    return []<std::size_t... I>(std::index_sequence<I...> indices) {
      constexpr unsigned long kNumbers =
          ((std::is_same_v<Args, Carried<Args>> ? 0UL : 1UL << I) | ... | 0UL);
      return choose_arguments<F, kNumbers, 0, Args...>(indices);
    }(std::index_sequence_for<Args...>());
  }
}

/// Stands for an argument that cannot be copied, so that the compiler says that it is no tree
/// instead of failing deep inside `std::tuple`.
template <class T>
struct Uncopyable : T {
  Uncopyable(const T&);
  Uncopyable(const Uncopyable&);
};

template <class T>
auto deduce_copyable() {
  if constexpr (holds<T>(Content::kUncopyable) && !std::is_final_v<T>) {
    refuse_as_tree<Uncopyable<T>>();
    return std::type_identity<Uncopyable<T>>();
  } else {
    return std::type_identity<T>();
  }
}

template <class T>
using Copyable = typename decltype(deduce_copyable<T>())::type;

/// The tuple in which a transformation holds the arguments of `F`. A number becomes an array unless
/// the parameter is declared as a number. A transformed function names the function that it wraps
/// as `WeftWrapped`, and that one decides.
template <class F, class... Args>
using Arguments = typename decltype(deduce_arguments<F, Copyable<std::decay_t<Args>>...>())::type;

/// Stands for the result of a call that a `static_assert` has refused. It passes for any tree, so
/// that no more errors follow from the first.
struct Refused {
  template <class T>
  operator T() const {
    __builtin_unreachable();
  }
};

/// A transformed function takes what the function that it wraps takes. Asking it would compile it.
template <class F, class... Args>
constexpr bool takes() {
  if constexpr (requires { typename F::WeftWrapped; }) {
    return []<class... Passed>(std::type_identity<std::tuple<Passed...>>) {
      return takes<typename F::WeftWrapped, Passed...>();
    }(std::type_identity<Arguments<F, Args...>>());
  } else {
    return std::is_invocable_v<WithDefaultOptions<F>, Args...>;
  }
}

template <class F, class Tuple>
inline constexpr bool kTakesAll = false;
template <class F, class... Args>
inline constexpr bool kTakesAll<F, std::tuple<Args...>> = takes<F, Args...>();

/// Calls the user's function on a tuple of arguments, and turns the result into a tree, which may
/// outlive them in a cache.
template <class F, class Tuple>
auto call_user(F& f, Tuple arguments) {
  static_assert(kTakesAll<F, Tuple>,
                "The function is given arguments whose number or types it does not take.");
  const UserCode user_code;
  WithDefaultOptions<F> call = detail::with_default_options(f);
  if constexpr (!kTakesAll<F, Tuple>) {
    return Refused();
  } else if constexpr (std::is_void_v<decltype(std::apply(call, std::move(arguments)))>) {
    std::apply(call, std::move(arguments));
    return none;
  } else {
    using Result = decltype(std::apply(call, std::move(arguments)));
    return self_contained(Carried<Result>(std::apply(call, std::move(arguments))));
  }
}

/// The tree that `F` returns for a tuple of arguments.
template <class F, class Tuple>
using ResultOf = decltype(call_user(std::declval<F&>(), std::declval<Tuple>()));

/// `rebuild_like` for a pattern that a transformation holds, which no trace must take for something
/// that its function captures.
template <class T>
T rebuild_unwatched(const T& like, std::span<const Array> leaves) {
  const UnwatchedReads unwatched;
  return rebuild_like(like, leaves);
}

/// `f` as a function from the leaves of `arguments` to the leaves of its result. Each call leaves
/// the result in `result`, as the pattern for `rebuild_like`. It refers to all three.
template <class F, class Tuple>
FlatFunction flatten_function(F& f, const Tuple& arguments,
                              std::optional<ResultOf<F, Tuple>>& result) {
  return [&f, &arguments, &result](std::span<const Array> leaves) {
    return tree_leaves(result.emplace(call_user(f, rebuild_unwatched(arguments, leaves))));
  };
}

}  // namespace weft::detail
