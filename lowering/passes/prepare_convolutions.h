// Picks better ways for two kinds of convolution than the runtime's, on a CPU.
//
// An input dilation is a `pad` that puts zeros between the pixels. Multiplying them is wasted work:
//
//   conv(a 0 b 0 c, w)   is   conv_input(a b c, w flipped)   with a stride of 2
//
// And the runtime's vectors run along the channels, which a stencil or a filter has too few of.
// sliding_sums.h has the way for those.
#pragma once

#include "weft/ir/program.h"
#include "weft/lowering/target.h"

namespace weft::lowering {

ir::Program prepare_convolutions(const ir::Program& program, const Target& target);

}  // namespace weft::lowering
