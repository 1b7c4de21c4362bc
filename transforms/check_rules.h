// `check_rules`: a test that the transformations of a function agree with each other.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "weft/transforms/staging/function.h"

namespace weft {

struct CheckRulesOptions {
  /// What to check. "jit": compiled code against evaluation, op by op and by the reference
  /// evaluator. "jvp": against finite differences. "transpose": `vjp` against `jvp`, by the adjoint
  /// identity. "vmap": against a loop, with all arrays mapped and with each alone.
  std::vector<std::string> checks = {"jit", "jvp", "transpose", "vmap"};
  /// The error allowed, as a share of the largest element of a result. The default suits the
  /// coarsest dtype among the arguments and the results, so a check in f64 is far sharper.
  std::optional<double> tolerance = {};
};

namespace detail {
void check_rules_flat(const FlatFunction& f, std::span<const Array> arguments,
                      const CheckRulesOptions& options);
}  // namespace detail

/// Throws an `Error` that names the faulty kind of rule, unless all rules that `f` uses hold at and
/// near the arguments in the tuple.
template <class F = detail::UnaryOperation, class... Args>
void check_rules(F f, const std::tuple<Args...>& args, const CheckRulesOptions& options = {},
                 Location location = Location::current()) {
  using Tuple = detail::Arguments<F, Args...>;
  const detail::CallSite site("check_rules", location);
  const Tuple& arguments = args;
  std::optional<detail::ResultOf<F, Tuple>> result;
  detail::check_rules_flat(detail::flatten_function(f, arguments, result), tree_leaves(arguments),
                           options);
}
/// The same for a function of one argument.
template <class F = detail::UnaryOperation, class X>
void check_rules(F f, const X& x, const CheckRulesOptions& options = {},
                 Location location = Location::current()) {
  check_rules(std::move(f), std::tuple<X>(x), options, location);
}

}  // namespace weft
