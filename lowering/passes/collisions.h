// Which updates of a scatter go to the same elements.
#pragma once

#include <cstdint>

#include "weft/ir/dims.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"

namespace weft::lowering {

/// The most windows of a scatter with these operands that can touch one element.
std::int64_t most_collisions(const ir::Rewriter& rewriter, const ir::Windows& windows,
                             const ir::Vars& inputs);

/// A cell is what a window has at one position along the indexed axes. Unlike windows, two cells
/// either go to the same place or do not overlap at all. They are numbered in row-major order.
class Cells {
 public:
  Cells(const ir::Rewriter& rewriter, const ir::Windows& windows, const ir::Vars& inputs);

  std::int64_t count() const { return count_; }
  /// The elements of each.
  std::int64_t width() const { return width_; }
  /// The places that the array has for them.
  std::int64_t place_count() const { return ir::product(extents_); }

  // These add equations, whose work is in proportion to the cells and not to the array.

  /// An integer that is no less than the number of cells that go to any one place.
  ir::Var most_in_one_place(ir::Rewriter& rewriter) const;
  /// For each cell, the number of the first that goes to its place.
  ir::Var first_in_same_place(ir::Rewriter& rewriter) const;
  /// For each cell, the number of its place from 1 on, or 0 if it is dropped.
  ir::Var places(ir::Rewriter& rewriter) const;

 private:
  ir::Windows windows_;
  ir::Vars indices_;
  /// The array's extents along the indexed axes, and 1 along the others.
  Shape extents_;
  std::int64_t count_ = 0, width_ = 1;
};

}  // namespace weft::lowering
