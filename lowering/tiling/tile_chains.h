// Runs a chain of operations block by block, so that its large temporaries never leave the cache.
//
// Attention, the forces between all pairs of particles and the nearest of some centroids all have
// this form, and no code here knows any of them:
//
//   chains.h        finds the chains
//   extremes.h      leaves of a minimum's gradient only the elements that it touches
//   row_tasks.h     cuts one into blocks of rows, with a row in each lane, for threads to take
//   column_tiles.h  takes a block through its columns, and skips those that a mask removes
//
// A chain that reverse mode needs much later is computed again there, and so is never stored.
#pragma once

#include <cstdint>
#include <functional>

#include "weft/ir/program.h"

namespace weft::lowering {

/// The bytes of the temporaries that a program has once it is fused.
using PlannedBytes = std::function<std::int64_t(const ir::Program&)>;

/// For a CPU, as bound_memory.h is for a GPU. Scans must have been expanded.
ir::Program tile_chains(const ir::Program& program, const PlannedBytes& planned_bytes);

}  // namespace weft::lowering
