// Finding a pattern: which elements of a linear program's outputs depend on which of its inputs.
// Internal.
//
// The program is a derivative, so custom rules and `stop_gradient` have had their say. It runs on
// `Facts` (facts.h) in place of arrays. A loop or a branch whose course is known is followed, and
// of any other all courses are joined.
#pragma once

#include <cstdint>

#include "weft/core/trace/trace.h"
#include "weft/library/sparse/lists.h"

namespace weft::sparse {

/// The same results from only the equations that they need, with no calls.
ir::Program essentials_of(const ir::Program& program);

/// For each element of the outputs, the elements of the last `seed_count` inputs that it may depend
/// on, whatever the other inputs are. The program must come from `essentials_of`.
Lists find_dependence(const detail::Traced& linear, std::int64_t seed_count);

}  // namespace weft::sparse
