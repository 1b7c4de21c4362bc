// Finds the parts of a program that could each be one unrolled kernel: equations that feed each
// other, on arrays that have a row for each item of one batch, and are short along their other
// axes.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "weft/ir/program.h"

namespace weft::lowering::unrolled {

/// An array that a region writes, into one of its outputs.
struct Piece {
  ir::Var var;
  /// Or -1, if all rows share it.
  int row_axis;
  int output;
  /// In elements. An output that is a concatenation along its first axis has several pieces.
  std::int64_t offset;
};

/// Nothing outside it both waits for it and is waited for.
struct Region {
  /// Those that it replaces.
  std::vector<const ir::Equation*> own;
  /// Those, and the views and masks that they read, in the program's order.
  std::vector<const ir::Equation*> equations;
  std::vector<ir::Var> inputs, outputs;
  std::vector<Piece> pieces;
};

/// With one row there is no batch, and the arrays are short along all axes. If the program is a
/// loop's body, what it computes from its first `constants` inputs alone is left to be hoisted.
std::vector<Region> find_regions(const ir::Program& program, std::int64_t rows,
                                 std::optional<std::int64_t> constants);

/// How many constants a loop has. Nothing for another op.
std::optional<std::int64_t> constants_of(const ir::Op& op);

}  // namespace weft::lowering::unrolled
