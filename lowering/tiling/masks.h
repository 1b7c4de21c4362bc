// Finds the mask that takes whole tiles of a chain's columns out of its sums, as a causal one or a
// force's cutoff does.
//
// That is only a guess about which tiles do not matter. bounds.h then checks it for each block.
#pragma once

#include <optional>

#include "weft/lowering/tiling/bounds.h"
#include "weft/lowering/tiling/parts.h"

namespace weft::lowering {

/// A value that takes a small part of a block's work, and can make the rest needless.
struct ColumnMask {
  /// How it removes an element.
  enum class Kind : std::uint8_t { kWhereFalse, kWhereTrue, kTimesZero, kPlusHugeNegative };

  ir::Var var;
  Kind kind;
  /// If so, it is not worth computing for all tiles once it has kept many.
  bool is_costly;

  /// A bool that tells whether a tile of the mask leaves any element.
  Symbol keeps_any(Symbol tile) const;
  /// Tells `bounds` what the mask is where it leaves none.
  void assume_removed(Bounds& bounds, const ir::Program& program, ir::Rewriter* rewriter) const;
};

std::optional<ColumnMask> find_mask(const LabelledProgram& block, std::int64_t columns);

}  // namespace weft::lowering
