// Compiles the parts of a program that work on small arrays, with or without a batch, as unrolled
// kernels: filters, rollouts, fits and Jacobians, with their loops, products and solves.
//
// Fusion gives an array's axes loops, and vectorises one. For f64[1000,3] that means vectors of
// three lanes, or shuffles at each step. Here each of the three elements is a value of its own,
// whose lanes are eight of the rows. A block of rows runs through all the equations, also through
// both loops of a gradient, and is transposed only where it is read and written.
#pragma once

#include <memory>

#include "weft/ir/program.h"
#include "weft/lowering/target.h"

namespace weft::lowering::unrolled {

struct Kernel;

/// Replaces each part for which that pays by one op, which other passes cannot see into. It must
/// come before `expand_scans`.
ir::Program unroll_small_arrays(const ir::Program& program, const Target& target);

/// Null unless it is such an op.
std::shared_ptr<const Kernel> kernel_of(const ir::Op& op);

/// Such an op has no text. This turns each into a call of the equations that it replaced.
ir::Program with_kernels_as_calls(const ir::Program& program);

}  // namespace weft::lowering::unrolled
