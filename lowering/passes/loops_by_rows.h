// Runs a loop whose rows do not depend on each other, as `vmap` makes them, by blocks of rows.
//
// As written, each trip is a few kernels over all rows, which on a GPU are as many launches. By
// blocks, a thread runs the whole loop for its own rows, and their carries never leave it.
#pragma once

#include <functional>

#include "weft/ir/program.h"
#include "weft/lowering/target.h"

namespace weft::lowering {

/// Whether the rest of the compiler would give each block of this program's loop to a thread, or
/// if that is allowed, to a team of a GPU's threads.
using RunsInThreads = std::function<bool(const ir::Program&, bool allows_teams)>;

/// Scans must have been expanded. A loop stays as it is unless that pays and `runs_in_threads`.
ir::Program loops_by_rows(const ir::Program& program, const Target& target,
                          const RunsInThreads& runs_in_threads);

}  // namespace weft::lowering
