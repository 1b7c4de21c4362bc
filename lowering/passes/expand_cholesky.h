// `cholesky` with no library. Each column follows from those before it:
//
//   rest[i] = a[i,j] - the sum over p < j of l[i,p] l[j,p]
//   l[j,j] = sqrt(rest[j]), and l[i,j] = rest[i] / l[j,j] below that
#pragma once

#include <optional>

#include "weft/ir/passes/rewriter.h"

namespace weft::lowering {

/// A formula for each element up to `kMaxUnrolledRows`, and else a loop over the columns.
std::optional<ir::Vars> expand_cholesky(ir::Rewriter& rewriter, const ir::Op& op,
                                        const ir::Vars& inputs);

}  // namespace weft::lowering
