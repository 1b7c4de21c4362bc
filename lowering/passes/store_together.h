// A butterfly of an FFT computes several elements from the same loads. Fusion would have each
// element of their concatenation computed by itself, so an expansion says that they go together:
//
//   re, im = store_together[axis=1 results=2] re0 re1 im0 im1
//
// This is one kernel over the shape of a piece, which writes all pieces to their places.
#pragma once

#include <cstdint>

#include "weft/ir/program.h"

namespace weft::lowering {

struct Together {
  std::int64_t axis, results;
};
/// The operands have one type. Each result is the concatenation of as many of them. Only the
/// compiler makes it, and other passes take it for a library call.
extern const ir::PrimitiveWith<Together> kStoreTogether;

/// Writes each as concatenations, so that the program can be read.
ir::Program without_stores_together(const ir::Program& program);

}  // namespace weft::lowering
