// Finds the mask that takes whole tiles of a chain's columns out of its sums, as a causal one does.
//
// That is only a guess about which tiles do not matter. bounds.h then checks it for each block.
#pragma once

#include <optional>

#include "weft/lowering/tiling/bounds.h"
#include "weft/lowering/tiling/parts.h"

namespace weft::lowering {

/// A value that is cheap to compute, and meets the result of a product.
struct ColumnMask {
  /// How it removes an element.
  enum class Kind : std::uint8_t { kWhereFalse, kWhereTrue, kTimesZero, kPlusHugeNegative };

  ir::Var var;
  Kind kind;

  /// A bool that tells whether a tile of the mask leaves any element.
  Symbol keeps_any(Symbol tile) const;
  /// Tells `bounds` what the mask is where it leaves none.
  void assume_removed(Bounds& bounds, const ir::Program& program, ir::Rewriter* rewriter) const;
};

std::optional<ColumnMask> find_mask(const LabelledProgram& block, std::int64_t columns);

}  // namespace weft::lowering
