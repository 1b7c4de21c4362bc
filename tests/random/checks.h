// What must hold for every program. Each check gives a description of the fault, if it finds one.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tests/random/generator.h"

namespace weft::testing {

using Fault = std::optional<std::string>;

/// The seeds that WEFT_SEEDS names, without the last, or else so many from 0 on.
std::pair<std::uint64_t, std::uint64_t> seed_range(std::uint64_t default_count);

/// Compiled code gives the reference evaluator's results and effects, and changes no input that it
/// has not been given to keep.
Fault check_compiled(const RandomProgram& subject, std::uint64_t seed);

/// The same for any way to run the program. It gets inputs that `place` has made of copies.
Fault compare_with_evaluator(const RandomProgram& subject, std::uint64_t seed,
                             const std::function<std::vector<Array>(std::vector<Array>)>& compiled,
                             const std::function<Array(std::size_t, const Array&)>& place = {});

/// The same holds with a random legal schedule for each kernel, and with tiles for small arrays.
Fault check_any_schedule(const RandomProgram& subject, std::uint64_t seed);

/// `vmap` over some of the inputs gives what a loop does. A share of the seeds compile it.
Fault check_vmap(const RandomProgram& subject, std::uint64_t seed);

/// `jvp` agrees with finite differences, and `vjp` is its adjoint. A share of the seeds compile
/// them. The program must be of the smooth flavour.
Fault check_derivatives(const RandomProgram& subject, std::uint64_t seed);

using ArraysFunction = std::function<std::vector<Array>(const std::vector<Array>&)>;

/// Runs `f` on the reference evaluator alone.
std::vector<Array> evaluate(const ArraysFunction& f, const std::vector<Array>& inputs);
/// The same for a program. Eager `eval` would compile its loops.
std::vector<Array> evaluate_program(const ir::Program& program, const std::vector<Array>& inputs);
/// A complex element gives its two parts, and an integer nothing.
std::vector<double> floats_of(const Array& x);
/// Floats may differ by their tolerance. Faults call the arrays `what`.
Fault compare(const std::string& what, const std::vector<Array>& actual,
              const std::vector<Array>& expected, const std::vector<double>& tolerances);
/// For results of a smooth program that are computed in two ways.
std::vector<double> rounding_errors(const std::vector<Array>& expected);

/// `f`, compiled, gives what `oracle` gives on the reference evaluator. Without tolerances the
/// results are taken for derivatives of a smooth program.
Fault check_equal(const ArraysFunction& f, const ArraysFunction& oracle,
                  const std::vector<Array>& inputs,
                  const std::optional<std::vector<double>>& tolerances);

}  // namespace weft::testing
