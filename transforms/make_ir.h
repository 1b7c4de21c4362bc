// `make_ir`: looking at the program that a function traces to.
#pragma once

#include <optional>
#include <span>
#include <utility>

#include "weft/ir/program.h"
#include "weft/transforms/staging/function.h"

namespace weft {
namespace detail {

struct Traced;

/// The trace's program, with an equation in place of the input for each captured array.
ir::Program with_captures_held(const Traced& traced);

ir::Program program_of(const FlatFunction& f, std::span<const Array> leaves);
/// The same for inputs of these types. It throws if `f`, which errors call `name`, captures a
/// tracer other than those that `source` holds.
ir::Program closed_program(const char* name, const FlatFunction& f, std::span<const ir::Type> types,
                           const std::optional<ir::Program>& source = {});

template <class F>
class ProgramMaker {
 public:
  using WeftWrapped = F;

  ProgramMaker(F f, Location location) : function_(std::move(f)), location_(location) {}

  template <class... Args>
  ir::Program operator()(Args&&... args) const {
    using Tuple = Arguments<F, Args...>;
    const CallSite site("make_ir", location_);
    const Tuple arguments(std::forward<Args>(args)...);
    std::optional<ResultOf<F, Tuple>> result;
    return program_of(flatten_function(function_, arguments, result), tree_leaves(arguments));
  }

 private:
  mutable F function_;
  Location location_;
};

}  // namespace detail

/// A function that takes the arguments of `f` and gives the `ir::Program` that `f` traces to.
///
/// The program's inputs are the leaves of the arguments, so `eval` runs it on those. An array that
/// `f` captures becomes an `array` equation, or a `captured` one if an enclosing transformation is
/// tracing it. Such a program runs only inside that transformation. Axis names need not be bound.
template <class F = detail::UnaryOperation>
detail::ProgramMaker<F> make_ir(F f, Location location = Location::current()) {
  return {std::move(f), location};
}

}  // namespace weft
