// `pmap` and `shard_map` with WEFT_DISABLE_JIT: the function is called for each rank, on that
// rank's values. Internal.
//
// Each rank has a thread, and they take turns (turns.h). One runs until it returns or reaches a
// collective. The last to reach that computes it for all, by its rule for `vmap`.
#pragma once

#include <span>

#include "weft/transforms/staging/bind_pmap.h"

namespace weft::detail {

/// Whether a `pmap` that is called here can. It cannot under another transformation, whose custom
/// rules may need the ranks' collectives after they have returned, nor with several processes.
bool can_step_through();

/// Whether the running code is that of such a rank, and is not being traced.
bool is_stepping();

/// Gives what `bind_pmap` gives, on one device.
Arrays step_through(const ir::Pmap& params, const MappedFunction& mapped,
                    std::span<const Array> leaves);

}  // namespace weft::detail
