// Claims that a value is the same on all participants, and the checks of them. Both primitives name
// one axis and have no groups. Internal.
#pragma once

#include "weft/ir/primitives.h"

namespace weft::ir {

/// Gives back its operand, and sends nothing. The analysis takes the result for uniform.
extern const PrimitiveWith<Collective> kAssumeUniform;

/// Throws `Error` unless the participants' operands agree, and gives them all the same bits. Floats
/// may differ by rounding. Weft puts it where a program relies on a claim.
extern const PrimitiveWith<Collective> kExpectUniform;

}  // namespace weft::ir
