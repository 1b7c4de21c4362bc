// Runs a loop whose rows do not depend on each other, as `vmap` makes them, by blocks of rows.
//
// As written, each trip is a few kernels over all rows, which on a GPU are as many launches. By
// blocks, a thread runs the whole loop for its own rows, and their carries never leave it. A GPU
// gives a row that is too large for a thread to a team, which is one of its blocks of threads.
#pragma once

#include <cstdint>
#include <functional>

#include "weft/ir/program.h"
#include "weft/lowering/target.h"

namespace weft::lowering {

/// What runs each block of rows: a thread, or a team of a GPU's threads.
enum class RowRunner : std::uint8_t { kNone, kThread, kTeam };
/// Tells which the rest of the compiler would choose for this program's loop.
using RunnerOf = std::function<RowRunner(const ir::Program&)>;

/// Scans must have been expanded. A loop stays as it is unless that pays and it gets a runner.
ir::Program loops_by_rows(const ir::Program& program, const Target& target,
                          const RunnerOf& runner_of);

}  // namespace weft::lowering
