// `vmap` ties rows together for the sake of those that are idle, because their `while` has ended or
// they take another branch. It has them repeat an active row's work, and it skips a branch that no
// row takes:
//
//   x = select(active, x, x[argmax(active)])          cond(any(taken), skip, run)
//
// A thread that has a single row never runs it idle. So it needs neither, and once they are gone
// the labels show that the rows are independent.
#pragma once

#include <optional>

#include "weft/ir/program.h"

namespace weft::lowering {

/// The loop without those ties, or nothing if it has none. It may run only once it has been cut,
/// and if `has_single_rows` then holds.
std::optional<ir::Op> for_single_rows(const ir::Op& loop);

/// Whether each `while` in here that waits for its rows has just one.
bool has_single_rows(const ir::Op& loop);

}  // namespace weft::lowering
