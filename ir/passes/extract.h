// Programs made from parts of another. Whoever cuts a program in two, or fits one into an op with
// other operands, needs these.
#pragma once

#include <cstdint>
#include <span>

#include "weft/ir/program.h"

namespace weft::ir {

/// Some of a program's equations, in this order, as a function from `inputs` to `outputs`. All that
/// they read must be among `inputs`, or be computed by an earlier one of them.
Program extract(const Program& program, std::span<const Equation* const> equations,
                std::span<const Var> inputs, std::span<const Var> outputs);

/// The program with inputs of these types. Its own input i becomes input `positions[i]`.
Program with_inputs(const Program& program, std::span<const Type> types,
                    std::span<const std::int64_t> positions);
/// The program with the outputs at these positions.
Program with_outputs(const Program& program, std::span<const std::int64_t> positions);
/// The program with its first `count` outputs.
Program with_first_outputs(const Program& program, std::int64_t count);

/// The program for computing something again, which must not print again. Throws if its outputs
/// need an op that is awaited.
Program without_effects(const Program& program);

}  // namespace weft::ir
