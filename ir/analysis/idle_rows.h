// Recognises the `while` that `vmap` makes when rows end after different numbers of trips.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "weft/ir/program.h"

namespace weft::ir {

/// What a program does in the rows for which a vector of bools, `active`, is false.
class IdleRows {
 public:
  IdleRows(const Program& program, Var active);

  /// Null for an input.
  const Equation* producer(Var var) const { return producers_[var]; }
  /// Whether it is a select by `active`.
  bool chooses_by_row(const Equation* equation) const;
  /// The variable that this one equals in those rows, because selects and scatters pass them over.
  Var source_of(Var var) const;

 private:
  Var behind_reshapes(Var var) const;
  bool drops_their_windows(const Equation* scatter) const;

  const Program& program_;
  Var active_;
  std::vector<const Equation*> producers_;
};

/// The position of `active` among the inputs, if the test of a `while` is `any(active)` of a
/// vector.
std::optional<std::int64_t> tested_input(const Program& test);

/// Whether the loop goes on while any element of a carry `active` is true, and a trip leaves every
/// carry as it was in the rows where that is false. Some of the rows then end with the same values
/// whether or not they wait for the others.
bool leaves_idle_rows_alone(const Op& while_loop);

}  // namespace weft::ir
