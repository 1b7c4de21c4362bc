// Keeps a GPU's temporaries to a few times the bytes of the program's inputs.
//
// Attention's scores and a convolution's patches can take tens of times as much. So each chain
// (chains.h) and each convolution that is too large becomes a loop over tiles (tile_loop.h), such
// as over the images of a batch, or over heads and then the rows of each.
//
// Every tile costs launches, so they are as large as the bound allows. Trial plans tell what fits.
#pragma once

#include "weft/lowering/target.h"
#include "weft/lowering/tiling/tile_chains.h"

namespace weft::lowering {

/// Scans must have been expanded.
ir::Program bound_memory(const ir::Program& program, const Target& target,
                         const PlannedBytes& planned_bytes);

}  // namespace weft::lowering
