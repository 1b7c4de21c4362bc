// Where each variable of a program comes from, and how often it is used.
#pragma once

#include <vector>

#include "weft/ir/program.h"

namespace weft::ir {

struct Links {
  explicit Links(const Program& program);

  /// The equation that assigns the variable, if it applies this primitive. Else null.
  const Equation* made_by(Var var, const Primitive& primitive) const {
    return producer[var] && producer[var]->op.is(primitive) ? producer[var] : nullptr;
  }
  /// The variable that this one is a reshape of, or else itself.
  Var unreshaped(Var var) const;

  /// Null for an input.
  std::vector<const Equation*> producer;
  /// As an operand or as an output.
  std::vector<int> uses;
};

}  // namespace weft::ir
