// StableHLO cannot throw. So a bool that says whether all checks have held goes through loops and
// branches, stops each `while`, and spoils the results at the end:
//
//   check holds          becomes    ok = and ok (reduce_min holds)
//   in (y)                          in (select ok y nan)
#pragma once

#include "weft/ir/program.h"

namespace weft::lowering::stablehlo {

/// After a failure, floats are NaN, signed integers their least value, unsigned ones their greatest
/// and bools false. It must follow `expand_scans`.
ir::Program checks_into_results(const ir::Program& program);

}  // namespace weft::lowering::stablehlo
