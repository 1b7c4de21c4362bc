// Starting a collective costs more than moving a small array, and a transport can start many as
// one. That needs them side by side, which they seldom are as written:
//
//   a = psum(x); b = a / 2; c = sin(y); d = psum(c)   becomes
//   c = sin(y); a = psum(x); d = psum(c); b = a / 2
#pragma once

#include "weft/ir/program.h"

namespace weft::ir {

/// Moves each collective, and what it needs, up to the first one that it does not depend on.
/// Effects and loops that may not end stay where they are. The most bytes that are alive at once
/// grow by at most a quarter and 16 MiB, so weights that are gathered layer by layer are not all
/// held at once.
Program group_collectives(const Program& program);

}  // namespace weft::ir
