// How `Facts` go through each op but control flow. Internal.
//
// An op with no rule of its own, such as a factorisation or a user's C++ code, may mix all elements
// but those of different batches. So a new primitive is conservative without one.
#pragma once

#include <vector>

#include "weft/ir/program.h"
#include "weft/library/sparse/facts.h"

namespace weft::sparse {

/// The facts of an array whose elements are known.
Value known(const ir::Type& type, Words bytes);

class OpRules {
 public:
  explicit OpRules(IndexSets& sets) : sets_(sets) {}

  /// Throws if an index that is computed from an argument moves what depends on the seeds.
  Values apply(const ir::Equation& equation, const ir::Program& program, Values operands);

 private:
  IndexSets& sets_;
  /// 1, 2, 3... Gathering from these tells where a scatter writes.
  Sets numbers_;
};

}  // namespace weft::sparse
