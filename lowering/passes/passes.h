// Passes that fit a program to a target, each in a file of its name. All reach nested programs.
#pragma once

#include <optional>

#include "weft/ir/program.h"
#include "weft/lowering/target.h"
#include "weft/runtime/calls.h"

namespace weft::lowering {

/// Rewrites what kernels and libraries do badly or not at all: accumulation in half precision, very
/// long sums, products and convolutions, very wide concatenations. It also drops barriers, so it
/// must follow `simplify`.
ir::Program legalize(const ir::Program& program, const Target& target);

/// Turns small products into a multiplication and a sum, and arranges large ones for `as_matmul`.
ir::Program lower_dots(const ir::Program& program, const Target& target);

/// For a GPU: turns convolutions and their transposes into gathers of patches and products.
ir::Program expand_convolutions(const ir::Program& program);

/// For a GPU: cuts reductions and cumulative operations that have few and long rows into parts, so
/// that many blocks share them. The parts depend on shapes alone, so results repeat bit for bit.
ir::Program split_long_rows(const ir::Program& program);

/// For a GPU: leaves only scatters whose windows cannot collide, or that have an atomic operation.
ir::Program prepare_scatters(const ir::Program& program);

/// For a GPU: leaves only ascending sorts of u32 or u64 keys, in rows of two or more.
ir::Program prepare_sorts(const ir::Program& program);

/// The product as a call of a matrix library, if its operands and result lie suitably in memory.
std::optional<runtime::Matmul> as_matmul(const ir::Op& dot, const ir::Type& lhs,
                                         const ir::Type& rhs);

}  // namespace weft::lowering
