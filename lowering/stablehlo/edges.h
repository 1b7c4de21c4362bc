// Where StableHLO leaves a result to the compiler that takes it, or XLA gives another than Weft,
// this pass spells Weft's out:
//
//   c = div a b    becomes    c = select (b == 0) -1 (div a (select (b == 0 or overflows) 1 b))
#pragma once

#include <optional>

#include "weft/ir/program.h"
#include "weft/lowering/passes/formulas.h"

namespace weft::lowering::stablehlo {

/// For integer division, shifts, conversions, iotas, and the extremes of floats. It must
/// follow `expand_functions`, which widens the halves.
ir::Program spell_out_edges(const ir::Program& program);

/// The number that all elements are, if that is plain to see.
std::optional<ir::Scalar> constant_of(Symbol x);

}  // namespace weft::lowering::stablehlo
