// Which schedules are legal. The heuristics choose among these, and a test draws from them at
// random.
//
// On a CPU, each loop of the nest has, in this order: perhaps a level of threads, perhaps a split,
// and then one that is serial or vector. That last one may be left out if each part is
// one trip. At most one level is a vector. A split's size is a multiple of that of the loop's last
// level.
//
// On a GPU, each trip of the threaded loops gets a team, which shares the other loops. A kernel
// with no fold or order may instead unroll its first loop, or split two loops into a tile for each
// block. One that runs inside a single thread has only serial levels.
#pragma once

#include <cstdint>
#include <vector>

#include "weft/lowering/kernel/kernel.h"
#include "weft/lowering/schedule/stage.h"

namespace weft::lowering {

/// Whether the loops may be split, and nested in any order. If not, they keep the order of the
/// nest.
bool can_reorder(const Kernel& kernel);
/// Whether different threads may take the loop's trips.
bool can_thread(const Kernel& kernel, LoopId loop);

/// Whether the node's values along a loop may be staged ahead of their use, where the `bound` loops
/// have counters. `in_blocks` tells that the loop is split further out.
bool can_stage_ahead(const Kernel& kernel, NodeId id, LoopId along, LoopSet bound, bool in_blocks);

// CPU.

bool can_vectorise(const Kernel& kernel, LoopId loop);
/// The short rows that lie end to end along the vector loop, so that a transposition in registers
/// can give one to each lane. `outer` has that loop, and those that have a level before it.
std::vector<Rows> short_rows(const Kernel& kernel, LoopId vector_loop, LoopSet outer);
/// The index nodes of a scatter whose values may be shared out, since each has its own row.
std::vector<NodeId> ownable_indices(const Kernel& kernel, LoopId vector_loop);

// GPU.

/// Whether each access along the loop can be one aligned instruction for this many trips.
bool can_move_vectors(const Kernel& kernel, LoopId loop, int lanes);
/// The buffers that the kernel uses only by rows, which lie end to end in the order of the teams.
std::vector<Rows> adjoining_rows(const Kernel& kernel, std::span<const LoopId> threaded);

struct Access {
  const Affine& offset;
  DType dtype;
};
/// The loads and stores that vary with any of the loops.
std::vector<Access> accesses_in(const Kernel& kernel, LoopSet loops);
/// Whether the access has neighbours along the loop, in rows that may start inside a sector.
bool straddles_sectors(const Kernel& kernel, const Access& access, LoopId loop);

}  // namespace weft::lowering
