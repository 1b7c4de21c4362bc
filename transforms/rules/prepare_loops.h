// A loop that touches a few elements of a buffer at each trip is fast because the compiler sees
// through its views and choices. Its derivative would make each of them whole, so the body is first
// rewritten to say plainly which elements it touches. Internal.
#pragma once

#include <optional>

#include "weft/transforms/rules/tables.h"

namespace weft::detail {

/// A `while` with a bound as a `scan` of that many steps, of which the last ones idle.
ir::Op as_scan(const ir::Op& loop);

/// The program without `call` ops, at any depth. Custom functions and checkpoints stay.
ir::Program with_jit_inlined(const ir::Program& program);

/// The program without calls of jitted functions, without results that only pass through a loop or
/// a branch, and with direct reads and then updates of its buffers.
ir::Program with_direct_access(const ir::Program& program);

/// The rule for a loop whose programs are like that, and whose carries all change.
JvpRule on_prepared_loop(JvpRule rule);

/// Batches a `while` or a `cond` without the results that are just its operands, if it has any. A
/// choice between rows would hide that they are, and their cotangents would be summed as carries'.
std::optional<std::vector<Batched>> batch_without_unchanged(const ir::Op& op,
                                                            std::span<const Batched> operands,
                                                            const BatchAxis& axis);

/// Turns inner loops that index a buffer of the outer one, and have a low bound, into scans. Inputs
/// that change from one outer trip to the next are flagged.
ir::Program with_short_loops_counted(const ir::Program& body, const Mask& varies);

/// Makes `x[i][j]` one read of `x`.
ir::Program narrow_reads(const ir::Program& program);

}  // namespace weft::detail
