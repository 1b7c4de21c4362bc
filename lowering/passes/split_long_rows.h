// On a GPU, the threads that reduce one row are all in one block. So `sum` of f32[4,1048576] along
// its rows would keep 4 blocks busy, and leave the rest of the GPU idle. Seen as [4,256,4096] it
// has work for 1,024 blocks, and a second, small kernel adds the 256 totals of each row.
#pragma once

#include "weft/ir/program.h"

namespace weft::lowering {

/// Cuts the rows of reductions and cumulative operations into segments, where they are few and
/// long. The segments depend on shapes alone, so results repeat bit for bit.
ir::Program split_long_rows(const ir::Program& program);

}  // namespace weft::lowering
