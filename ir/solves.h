// The primitives whose results are defined by an equation. They are differentiated by the implicit
// function theorem, and not through the iterations that solve it.
//
// Each has four nested programs. Only the first runs, and derivatives are made from the others:
//
//                    custom_linear_solve(constants..., b...)   custom_root(operands...)
//   the search       (constants, b) -> (x, notes)              (operands) -> (x, notes)
//   the equation     (constants, v) -> A v                     (operands, x, notes) -> 0 at x
//   the inverse      (constants, v) -> A^-1 v                  (operands, x, notes, v) -> A^-1 v
//   its transpose    (constants, v) -> A^-T v                  (operands, x, notes, v) -> A^-T v
//
// For a root, A is the equation's Jacobian in x. Notes, such as a count of the steps, have no
// derivative.
#pragma once

#include <cstdint>

#include "weft/ir/op.h"

namespace weft::ir {

struct Implicit {
  /// The positions of the nested programs.
  enum Part : std::uint8_t { kSearch, kEquation, kInverse, kTransposedInverse };

  /// How many of the first results are x. They are floats, and b and v have their types.
  std::int64_t unknowns;
};
/// Gives the x with A x = b, and is linear in b.
extern const PrimitiveWith<Implicit> kCustomLinearSolve;
/// Gives an x at which the equation is zero.
extern const PrimitiveWith<Implicit> kCustomRoot;

}  // namespace weft::ir
