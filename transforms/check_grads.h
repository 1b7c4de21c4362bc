// `check_grads`: a test of derivatives against finite differences.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "weft/transforms/linear.h"
#include "weft/transforms/staging/function.h"

namespace weft {

/// The tolerances and the step default to what suits the coarsest dtype among the arguments and the
/// results. A check in f64 is far sharper than one in f32.
struct CheckGradsOptions {
  /// Derivatives up to this order are checked, in every combination of the modes.
  int order = 1;
  /// "fwd" for `jvp`, and "rev" for `vjp`.
  std::vector<std::string> modes = {"fwd", "rev"};
  std::optional<double> atol = {};
  std::optional<double> rtol = {};
  /// The step of the finite differences.
  std::optional<double> eps = {};
};

namespace detail {
void check_grads_flat(const FlatFunction& f, std::span<const Array> primals,
                      const CheckGradsOptions& options);
}  // namespace detail

/// Throws `Error` unless the derivatives of `f` at the arguments in the tuple agree with finite
/// differences, along fixed pseudo-random directions.
template <class F = detail::UnaryOperation, class... Args>
void check_grads(F f, const std::tuple<Args...>& args, const CheckGradsOptions& options = {},
                 Location location = Location::current()) {
  using Tuple = detail::Arguments<F, Args...>;
  detail::check_differentiable<Tuple>();
  const detail::CallSite site("check_grads", location);
  const Tuple& arguments = args;
  std::optional<detail::ResultOf<F, Tuple>> result;
  detail::check_grads_flat(detail::flatten_function(f, arguments, result), tree_leaves(arguments),
                           options);
}
/// The same for a function of one argument.
template <class F = detail::UnaryOperation, class X>
void check_grads(F f, const X& x, const CheckGradsOptions& options = {},
                 Location location = Location::current()) {
  check_grads(std::move(f), std::tuple<X>(x), options, location);
}

}  // namespace weft
