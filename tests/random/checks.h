// What must hold for every program. Each check gives a description of the fault, if it finds one.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tests/random/generator.h"

namespace weft::testing {

using Fault = std::optional<std::string>;

/// Compiled code gives the reference evaluator's results and effects, and changes no input that it
/// has not been given to keep.
Fault check_compiled(const RandomProgram& subject, std::uint64_t seed);

/// `vmap` over some of the inputs gives what a loop does. A share of the seeds compile it.
Fault check_vmap(const RandomProgram& subject, std::uint64_t seed);

/// `jvp` agrees with finite differences, and `vjp` is its adjoint. A share of the seeds compile
/// them. The program must be of the smooth flavour.
Fault check_derivatives(const RandomProgram& subject, std::uint64_t seed);

}  // namespace weft::testing
