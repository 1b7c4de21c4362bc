// `assume_uniform` sends nothing, so a false claim must be found where the program relies on it: at
// a predicate that guards a collective, and at a result that stands for all participants.
//
//   s = assume_uniform(ring_sum(x))            s = assume_uniform(ring_sum(x))
//   cond(s > 0, psum...)               ->      cond(expect_uniform(s > 0), psum...)
//
// Each check has the line of the claim. Internal.
#pragma once

#include <optional>
#include <string>

#include "weft/ir/analysis/variation.h"
#include "weft/ir/primitives.h"
#include "weft/ir/program.h"

namespace weft::ir {

/// Adds the checks to each `pmap` in the program.
Program with_claims_checked(const Program& program);

/// Adds those of predicates along one axis. Gives nothing if there are none to add.
std::optional<Program> with_predicates_checked(const Program& program, const Variations& inputs,
                                               const Collective& axis);

/// The program from each participant's value to two results that are the same on all: the first
/// one's value if they agree, as sums in different orders do, and whether they do.
Program agreement(const Collective& axis, const Type& type, Location location);

/// What `expect_uniform` does, in other primitives.
Program expectation(const Collective& axis, const Type& type, Location location);

}  // namespace weft::ir
