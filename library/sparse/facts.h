// What the search for a pattern knows of an array. Internal.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <llvm/ADT/SmallVector.h>

#include "weft/ir/type.h"
#include "weft/library/sparse/index_sets.h"

namespace weft::sparse {

/// One for each element, in row-major order.
using Sets = llvm::SmallVector<Set, 2>;
using Words = llvm::SmallVector<std::uint64_t, 1>;

struct Facts {
  /// The seeds, which are the linear inputs, that each element depends on.
  Sets sets;
  /// The array's bytes, if they are the same in every run.
  std::optional<Words> bytes = {};
  /// If not, no set has members.
  bool is_from_seeds = false;
  /// Whether it is computed from an argument. The counter of a loop is not, whatever ends the loop.
  bool is_from_arguments = false;

  void add_origins(const Facts& other) {
    is_from_seeds |= other.is_from_seeds;
    is_from_arguments |= other.is_from_arguments;
  }
};

/// Its only owner may change it, so that a loop which updates one element pays for one.
using Value = std::shared_ptr<Facts>;
using Values = std::vector<Value>;

inline Words room_for(const ir::Type& type) { return Words((type.bytes() + 7) / 8); }

/// An array of which each element has this set.
inline Value filled(const ir::Type& type, Set set) {
  return std::make_shared<Facts>(Facts{Sets(type.size(), set)});
}

}  // namespace weft::sparse
