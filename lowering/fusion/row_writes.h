// A scan writes each of its ys as one row of an array that its body never reads. As a scatter, that
// would be a kernel of its own, which copies the value from where another kernel has stored it. But
// such a write may happen at any time, so the kernel that computes the value does it too.
#pragma once

#include <map>
#include <vector>

#include "weft/ir/program.h"

namespace weft::lowering {

class RowWrites {
 public:
  explicit RowWrites(const ir::Program& program);

  bool contains(const ir::Equation& equation) const {
    return equation.outputs.size() == 1 && is_written_[equation.outputs[0]];
  }
  /// The scatters that write this value.
  std::vector<const ir::Equation*> of(ir::Var value) const;
  const std::multimap<ir::Var, const ir::Equation*>& by_value() const { return by_value_; }

 private:
  std::vector<bool> is_written_;
  std::multimap<ir::Var, const ir::Equation*> by_value_;
};

}  // namespace weft::lowering
