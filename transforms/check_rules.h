// `check_rules`: a test that the transformations of a function agree with each other, or that a
// transformation of your own keeps the laws of docs/extending.md.
#pragma once

#include <functional>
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

struct CheckLawsOptions {
  /// What the programs may do to an array `y`, by name, besides `sin(y)`, `y * x` and `y + 0.5`.
  /// List the primitives that the transformation intercepts here.
  std::vector<std::pair<std::string, std::function<Array(Array)>>> operations = {};
  /// Whether its first array is that of `f` in all ways, even in a custom derivative or in
  /// weakness.
  bool is_identity = false;
  /// What to leave out, among "jit", "checkpoint", "fori_loop", "scan", "while_loop", "cond",
  /// "custom_jvp", "custom_vjp", "vmap", "grad" and "pmap".
  std::vector<std::string> skip = {};
  /// The programs' argument, a float array. By default, three numbers in f64.
  std::optional<Array> argument = {};
  /// How many programs to try. The shortest come first, and then random ones.
  int programs = 100;
  /// As in `CheckRulesOptions`.
  std::optional<double> tolerance = {};
};

namespace detail {
void check_rules_flat(const FlatFunction& f, std::span<const Array> arguments,
                      const CheckRulesOptions& options);

using ArrayFunction = std::function<Array(Array)>;
using Transformation = std::function<Arrays(const ArrayFunction& f, const Array& x)>;
int check_laws(const Transformation& transformation, const CheckLawsOptions& options);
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

/// Tests a transformation on generated programs with control flow. `run(f, x)` applies it to a
/// function of one array, and gives any tree, which may include its state. If a law is broken, this
/// throws an `Error` with the shortest program that shows it. Else it gives the number of programs
/// that the transformation had rules for.
template <class Run>
int check_rules(Run run, const CheckLawsOptions& options = {},
                Location location = Location::current()) {
  const detail::CallSite site("check_rules", location);
  const auto flat = [&](const detail::ArrayFunction& f, const Array& x) {
    return tree_leaves(detail::call_user(run, std::tuple(f, x)));
  };
  return detail::check_laws(flat, options);
}

}  // namespace weft
