// Functions that give derivatives: `grad`, `value_and_grad`, `jacfwd`, `jacrev` and `hessian`.
//
// Each differentiates with respect to the first argument, or to those that its template arguments
// number. For several, as in `grad<0, 1>(f)`, the derivative is a tuple.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/transforms/linear.h"
#include "weft/transforms/staging/function.h"

namespace weft {

struct GradOptions {
  /// Promises that the function is complex-differentiable, and asks for that derivative. Its
  /// arguments and results must then be complex.
  detail::Flag holomorphic = false;
};

namespace detail {

/// The results of `f`, and the gradient of the first, which must be a float scalar.
std::pair<Arrays, Arrays> value_and_gradient(const FlatFunction& f, std::span<const Array> primals,
                                             GradOptions options = {});

/// For each result and each input a block, whose shape is the result's followed by the input's.
using Blocks = std::vector<Arrays>;
Blocks jacobian_by_columns(const FlatFunction& f, std::span<const Array> primals,
                           GradOptions options = {});
Blocks jacobian_by_rows(const FlatFunction& f, std::span<const Array> primals,
                        GradOptions options = {});

template <class Result>
inline constexpr bool kIsLoss = std::is_same_v<Result, Array> || std::is_same_v<Result, Refused>;
template <class Auxiliary>
inline constexpr bool kIsLoss<std::pair<Array, Auxiliary>> = true;

// The kinds of derivative. `of` takes a function, the tree to differentiate at and the place where
// the function leaves its result.

struct ValueAndGrad {
  static constexpr const char* kName = "value_and_grad";

  template <class Input, class Result>
  static auto of(const FlatFunction& f, const Input& input, const std::optional<Result>& result,
                 GradOptions options) {
    static_assert(
        kIsLoss<Result>,
        "The function to differentiate must return a scalar Array, or a std::pair of one and an "
        "auxiliary result.");
    const auto [values, gradient] = value_and_gradient(f, tree_leaves(input), options);
    return std::pair(rebuild_like(*result, values), rebuild_like(input, gradient));
  }
};

struct Grad {
  static constexpr const char* kName = "grad";

  template <class Input, class Result>
  static auto of(const FlatFunction& f, const Input& input, const std::optional<Result>& result,
                 GradOptions options) {
    auto both = ValueAndGrad::of(f, input, result, options);
    if constexpr (kIsA<Result, std::pair>) {
      return std::pair(std::move(both.second), std::move(both.first.second));
    } else {
      return std::move(both.second);
    }
  }
};

template <bool kForward>
struct Jacobian {
  static constexpr const char* kName = kForward ? "jacfwd" : "jacrev";

  template <class Input, class Result>
  static auto of(const FlatFunction& f, const Input& input, const std::optional<Result>& result,
                 GradOptions options) {
    const Blocks blocks =
        (kForward ? jacobian_by_columns : jacobian_by_rows)(f, tree_leaves(input), options);
    std::vector<Input> rows;
    for (const Arrays& row : blocks) rows.push_back(rebuild_like(input, row));
    if constexpr (std::is_same_v<Result, Array>) {
      return Input(std::move(rows.front()));
    } else if constexpr (std::is_same_v<Input, Array>) {
      return rebuild_like(*result, rows);
    } else {
      return rows;
    }
  }
};

/// The derivative of `F` in the arguments `kChosen`.
template <class Kind, class F, std::size_t... kChosen>
class Derivative {
 public:
  using WeftWrapped = F;

  Derivative(F f, Location location, GradOptions options)
      : f_(std::move(f)), location_(location), options_(options) {}

  template <class... Args>
  auto operator()(Args&&... args) const {
    static_assert(
        ((kChosen < sizeof...(Args)) && ...),
        "The function is called with too few arguments to have the one to differentiate.");
    static_assert(((count_of(kChosen) == 1) && ...), "Name each argument to differentiate once.");
    using Tuple = Arguments<F, Args...>;
    using Chosen = std::tuple<std::tuple_element_t<kChosen, Tuple>...>;
    (check_differentiable<std::tuple_element_t<kChosen, Tuple>>(), ...);

    const CallSite site(Kind::kName, location_);
    const Tuple arguments(std::forward<Args>(args)...);
    const Chosen chosen(std::get<kChosen>(arguments)...);
    std::optional<ResultOf<F, Tuple>> result;
    const auto flat = [&](std::span<const Array> leaves) {
      return tree_leaves(
          result.emplace(call_user(f_, replaced(arguments, rebuild_like(chosen, leaves),
                                                std::index_sequence_for<Args...>()))));
    };
    return Kind::of(flat, unwrap_single(chosen), result, options_);
  }

 private:
  static constexpr int count_of(std::size_t argument) { return ((kChosen == argument) + ...); }

  /// Argument `I`, taken from `chosen` if it is among them.
  template <std::size_t I, std::size_t kPlace = 0, class Tuple, class Chosen>
  static const auto& pick(const Tuple& arguments, const Chosen& chosen) {
    if constexpr (kPlace == sizeof...(kChosen)) {
      return std::get<I>(arguments);
    } else if constexpr (std::array{kChosen...}[kPlace] == I) {
      return std::get<kPlace>(chosen);
    } else {
      return pick<I, kPlace + 1>(arguments, chosen);
    }
  }

  template <class Tuple, class Chosen, std::size_t... I>
  static Tuple replaced(const Tuple& arguments, const Chosen& chosen,
                        std::index_sequence<I...> /*indices*/) {
    return Tuple(pick<I>(arguments, chosen)...);
  }

  mutable F f_;
  Location location_;
  GradOptions options_;
};

template <class Kind, std::size_t... kChosen, class F>
auto derivative_of(F f, Location location, GradOptions options = {}) {
  if constexpr (sizeof...(kChosen) == 0) {
    return Derivative<Kind, F, 0>(std::move(f), location, options);
  } else {
    return Derivative<Kind, F, kChosen...>(std::move(f), location, options);
  }
}

}  // namespace detail

/// The gradient of a function that gives a float scalar. If `f` gives `std::pair{y, aux}`, the
/// result is `{gradient, aux}`. As in JAX, the gradient in x + iy is df/dx - i df/dy.
template <std::size_t... kArguments, class F = detail::UnaryOperation>
auto grad(F f, Location location = Location::current()) {
  return detail::derivative_of<detail::Grad, kArguments...>(std::move(f), location);
}
/// This overload picks Weft's `pow` in `grad(pow)`.
template <std::size_t... kArguments, class Result = Array>
auto grad(Result (*f)(Operand, Operand), Location location = Location::current()) {
  return detail::derivative_of<detail::Grad, kArguments...>(f, location);
}

/// Gives `{f(x), gradient}` from one run of `f`. With an auxiliary result, `{{y, aux}, gradient}`.
template <std::size_t... kArguments, class F = detail::UnaryOperation>
auto value_and_grad(F f, Location location = Location::current()) {
  return detail::derivative_of<detail::ValueAndGrad, kArguments...>(std::move(f), location);
}
/// This overload picks Weft's `pow` in `value_and_grad(pow)`.
template <std::size_t... kArguments, class Result = Array>
auto value_and_grad(Result (*f)(Operand, Operand), Location location = Location::current()) {
  return detail::derivative_of<detail::ValueAndGrad, kArguments...>(f, location);
}

/// The Jacobian by forward mode, which suits few inputs. Each block has the axes of a result and
/// then those of an input. If the input or the result is an `Array`, the blocks form a tree like
/// the other. From tree to tree, they form a vector with an input tree for each leaf of the result.
template <std::size_t... kArguments, class F = detail::UnaryOperation>
auto jacfwd(F f, Location location = Location::current()) {
  return detail::derivative_of<detail::Jacobian<true>, kArguments...>(std::move(f), location);
}

/// The same Jacobian by reverse mode, which suits few results.
template <std::size_t... kArguments, class F = detail::UnaryOperation>
auto jacrev(F f, Location location = Location::current()) {
  return detail::derivative_of<detail::Jacobian<false>, kArguments...>(std::move(f), location);
}

/// The second derivatives, as `jacfwd(jacrev(f))`.
template <std::size_t... kArguments, class F = detail::UnaryOperation>
auto hessian(F f, Location location = Location::current()) {
  return jacfwd<kArguments...>(jacrev<kArguments...>(std::move(f), location), location);
}

/// The same five with options.
template <std::size_t... kArguments, class F = detail::UnaryOperation>
auto grad(F f, GradOptions options, Location location = Location::current()) {
  return detail::derivative_of<detail::Grad, kArguments...>(std::move(f), location, options);
}
template <std::size_t... kArguments, class F = detail::UnaryOperation>
auto value_and_grad(F f, GradOptions options, Location location = Location::current()) {
  return detail::derivative_of<detail::ValueAndGrad, kArguments...>(std::move(f), location,
                                                                    options);
}
template <std::size_t... kArguments, class F = detail::UnaryOperation>
auto jacfwd(F f, GradOptions options, Location location = Location::current()) {
  return detail::derivative_of<detail::Jacobian<true>, kArguments...>(std::move(f), location,
                                                                      options);
}
template <std::size_t... kArguments, class F = detail::UnaryOperation>
auto jacrev(F f, GradOptions options, Location location = Location::current()) {
  return detail::derivative_of<detail::Jacobian<false>, kArguments...>(std::move(f), location,
                                                                       options);
}
template <std::size_t... kArguments, class F = detail::UnaryOperation>
auto hessian(F f, GradOptions options, Location location = Location::current()) {
  return jacfwd<kArguments...>(jacrev<kArguments...>(std::move(f), options, location), options,
                               location);
}

}  // namespace weft
