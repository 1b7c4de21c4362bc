// Computes a chain's values at a list of points, in place of everywhere.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "weft/lowering/tiling/parts.h"

namespace weft::lowering {

/// A value at P points has P in front of its shape, and 1 for each axis that a point fixes. So
/// [pairs' rows, pairs' columns, 3] becomes [P, 1, 1, 3].
class Points {
 public:
  using AtHand = std::function<std::optional<Symbol>(ir::Var)>;

  /// `coordinates` has P indices for each label that is fixed. `at_hand` gives the variables that
  /// exist whole, and so need only be read.
  Points(const LabelledProgram& chain, std::map<std::int64_t, Symbol> coordinates, AtHand at_hand);

  std::int64_t count() const { return coordinates_.begin()->second.type().size(); }
  Symbol along(std::int64_t label) const { return coordinates_.at(label); }

  /// Gives a variable these P numbers. It must have no other axes than the fixed ones.
  void assume(ir::Var var, Symbol numbers);
  /// Nothing if the variable needs an op that has no rule here.
  std::optional<Symbol> value(ir::Var var);

  /// The elements of an array with these labels.
  Symbol read(Symbol array, const Dims& labels) const;
  /// A sum's whole result, from its terms at the points that `counts` flags.
  Symbol add_up(ir::Var sum, Symbol terms, Symbol counts) const;

 private:
  Shape one_point(Shape shape, const Dims& labels) const;
  Shape shape_of(ir::Var var) const;
  Symbol index(const ir::PrimitiveWith<ir::Windows>& primitive, Symbols operands,
               const Dims& labels) const;
  std::optional<Symbol> compute(const ir::Equation& equation);

  const LabelledProgram& chain_;
  std::vector<const ir::Equation*> producers_;
  std::map<std::int64_t, Symbol> coordinates_;
  AtHand at_hand_;
  std::map<ir::Var, std::optional<Symbol>> values_;
};

}  // namespace weft::lowering
