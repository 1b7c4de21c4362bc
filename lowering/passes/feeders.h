// The equations that fusion would put into the kernel of another one. A pass that moves an equation
// into a branch takes them along, or else their results would have to be stored.
#pragma once

#include <vector>

#include "weft/ir/analysis/links.h"
#include "weft/ir/passes/rewriter.h"

namespace weft::lowering {

class Feeders {
 public:
  explicit Feeders(const ir::Program& program);

  struct Feed {
    /// Gives the equation's operands.
    ir::Program program;
    /// The variables that its inputs stand for.
    ir::Vars sources;
  };
  /// It has views, and what else is computed element by element for this equation alone.
  Feed of(const ir::Equation& user) const;

 private:
  bool can_copy(const ir::Equation& equation, bool has_other_users) const;

  const ir::Program& program_;
  const ir::Links links_;
  /// By variable.
  std::vector<bool> is_updated_;
};

}  // namespace weft::lowering
