// A value for arrays that are filled bit by bit.
#pragma once

#include "weft/ir/primitives.h"

namespace weft::ir {

/// A scalar on whose value no result depends. A loop or a scatter that starts from its broadcast
/// need not fill that array first, so it pays only for the elements that it writes.
extern const PrimitiveWith<Convert> kUnwritten;

}  // namespace weft::ir
