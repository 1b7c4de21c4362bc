// The gradient of a parameter that all rows share is a sum over the rows in each trip of a scan,
// which ties the rows together. A total for each row unties them:
//
//   for (t...) total += sum(f(x[t]), rows)       for (t...) totals[rows] += f(x[t])
//                                                total += sum(totals, rows)
#pragma once

#include <cstdint>
#include <optional>

#include "weft/ir/program.h"

namespace weft::lowering::unrolled {

/// Rewrites the program's own scans. Gives nothing if none has such a carry.
std::optional<ir::Program> with_sums_by_row(const ir::Program& program, std::int64_t rows);

}  // namespace weft::lowering::unrolled
