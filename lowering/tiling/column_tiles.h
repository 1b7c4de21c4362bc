// Takes one block of a chain's rows through its columns, a tile at a time.
//
// A value that needs a fold over all the columns must wait for it, so there is a loop for each
// *phase*. Attention has three:
//
//   for each tile: scores[tile] = dot(q, k[tile]);    top = max(top, scores[tile])
//   for each tile: e[tile] = exp(scores[tile] - top);  total += sum(e[tile])
//   for each tile: out += dot(e[tile] / total, v[tile])
//
// These are the user's own operations, so nothing is rescaled. The loops leave out the tiles that a
// mask removes.
#pragma once

#include "weft/lowering/tiling/parts.h"

namespace weft::lowering {

/// A program for one block. After the inputs of the plain one it takes a bool that lets it skip
/// tiles. After its outputs it gives one that is false if they are wrong because it did.
struct BlockProgram {
  ir::Program program;
  bool can_skip;
};

/// An output of the form `input + x` is updated in place.
BlockProgram in_column_tiles(const ir::Program& block);

}  // namespace weft::lowering
