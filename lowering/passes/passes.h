// The passes from `Program` to `Program`, each in a file of its name. All reach nested programs.
#pragma once

#include <optional>

#include "weft/ir/program.h"
#include "weft/runtime/cpu/matmul.h"
#include "weft/runtime/device.h"

namespace weft::lowering {

/// Replaces calls by their bodies, which also drops custom derivative rules.
ir::Program inline_calls(const ir::Program& program);

/// Removes what no output or effect needs, including operands and results of control flow.
ir::Program eliminate_dead_code(const ir::Program& program);

/// Merges equal equations, folds scalar constants, and removes operations on empty arrays.
ir::Program simplify(const ir::Program& program);

/// Leaves only scans without xs and ys, by making those carries that the body indexes.
ir::Program expand_scans(const ir::Program& program);

/// Rewrites what kernels and libraries do badly or not at all: accumulation in half precision, very
/// long sums, products and convolutions, very wide concatenations. It also drops barriers, so it
/// must follow `simplify`.
ir::Program legalize(const ir::Program& program, detail::Platform platform);

/// Turns small products into a multiplication and a sum, and arranges large ones for `as_matmul`.
ir::Program lower_dots(const ir::Program& program, detail::Platform platform);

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

/// Whether a reduction is large and runs over leading axes, so that it should be accumulated while
/// its operand is walked in memory order.
bool is_accumulated(const Shape& operand, const Dims& axes);

}  // namespace weft::lowering
