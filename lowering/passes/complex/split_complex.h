// Makes each complex value two real ones, so that no later pass, emitter or runtime need know
// complex numbers, and vectors of real parts need no shuffles:
//
//   c = mul a b    becomes    c.re = a.re b.re - a.im b.im,  c.im = a.re b.im + a.im b.re
//
// Loops and branches carry the two parts. They are side by side only where others see the memory:
// in the program's inputs and outputs, in collectives, and in calls on the host. There a c64[n] is
// an f32[n,2].
#pragma once

#include "weft/ir/program.h"

namespace weft::lowering {

ir::Program split_complex(const ir::Program& program);

}  // namespace weft::lowering
