// What fusion needs to know about each variable before it starts.
#pragma once

#include <optional>
#include <vector>

#include "weft/ir/program.h"

namespace weft::lowering {

struct Uses {
  explicit Uses(const ir::Program& program);

  /// The equation that assigns the variable, or null for an input.
  std::vector<const ir::Equation*> producer;
  /// The variable whose buffer it shares: itself, unless it is a reshape.
  std::vector<ir::Var> buffer;
  /// Whether computing it again costs less than storing and loading it: a few cheap operations on
  /// one stored array.
  std::vector<bool> is_cheap;
  /// The cost of an element, if the array is large and is generated: it takes only a few operations
  /// on iotas and small arrays, as a Jacobian does that starts from the identity.
  std::vector<std::optional<int>> cost_to_generate;
  /// Whether it is a product that only one sum uses. Fusing just these gives a value the same bits
  /// in every kernel that computes it, which tests such as `x == max(x)` rely on.
  std::vector<bool> may_contract;
};

}  // namespace weft::lowering
