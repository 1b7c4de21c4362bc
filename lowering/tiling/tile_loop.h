// Does a chain's work in a loop over parts of one label. A trip is the chain itself on smaller
// arrays, so its products are still a library's:
//
//   for (tile...) {
//     rows[tile] = ...        a result that has the label
//     total += ...            one that is folded over it, in f32 if it is of halves
//   }
//
// What the tiles leave over follows as one shorter part.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "weft/lowering/tiling/parts.h"

namespace weft::lowering {

/// A chain, with a label along which it can be cut.
class TileLoop {
 public:
  /// One for each such label of its largest array, from the outermost, and then of its inputs.
  static std::vector<TileLoop> all_of(const LabelledProgram& chain);

  std::int64_t units() const { return chain_->labels.labels[label_].units; }
  /// The chain for this many units. It takes the number of the first, and then parts of the inputs.
  ir::Program tile(std::int64_t count) const;

  /// The same function as the chain. `tile_of` gives a program that does what `tile` does.
  ir::Program write(std::int64_t count,
                    const std::function<ir::Program(std::int64_t count)>& tile_of) const;

 private:
  TileLoop(const LabelledProgram& chain, std::int64_t label);

  int axis_of_result(std::size_t result) const;
  /// Null unless the result is folded over the label.
  const ir::Op* fold_of(std::size_t result) const;
  Symbols add_tile(const ir::Program& tile, std::int64_t count, Symbol first, const Symbols& inputs,
                   Symbols results) const;

  const LabelledProgram* chain_;
  std::int64_t label_;
  std::vector<const ir::Equation*> producers_;
};

}  // namespace weft::lowering
