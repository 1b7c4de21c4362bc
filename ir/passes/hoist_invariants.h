// What a loop computes from its constants alone is the same at every trip, and can be computed once
// in front of the loop. The compiler does that where it pays. Reverse mode does it wherever it can,
// or else it would save a copy of each such value for every trip.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "weft/ir/analysis/motion.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/program.h"

namespace weft::ir {

/// Hoists what is quicker to load than to compute again. Scans must have been expanded. Loops that
/// pass `may_repeat` keep it all if it has only small arrays.
Program hoist_invariants(const Program& program, const OpTest& may_repeat = nullptr);

/// A loop's body, cut in two.
struct HoistedBody {
  /// From the loop's constants to the values that `step` needs.
  Program before;
  /// The body, with those values in place of the constants.
  Program step;
};
/// Hoists all that can move out of a body whose first `constants` inputs are constant. Numbers stay
/// in `step`, as literals.
HoistedBody hoist_all_invariants(const Program& body, std::int64_t constants);
/// The equations that it would take out of the body.
std::vector<Equation> hoistable_equations(const Program& body, std::int64_t constants);

/// For a pass that prepares something in front of a loop. It adds the body's invariants there, from
/// the loop's `constants`, and gives them by variable of the body. Most will be dead code.
std::vector<std::optional<Var>> add_invariants(Rewriter& rewriter, const Program& body,
                                               const Vars& constants);
/// The test of a `while`, with more inputs in front, which it ignores.
Program with_leading_inputs(const Program& test, const std::vector<Type>& types);

}  // namespace weft::ir
