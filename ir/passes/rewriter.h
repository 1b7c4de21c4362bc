// The frame of a pass: copy a program equation by equation, replacing some.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "weft/ir/program.h"

namespace weft::ir {

using Vars = std::vector<Var>;

/// The new program. What is added gets the location of the equation that is being rewritten.
class Rewriter {
 public:
  Vars add_all(const Op& op, Vars inputs);
  /// Adds an op that has one result.
  Var add(const Op& op, Vars inputs) { return add_all(op, std::move(inputs)).front(); }
  /// Adds the equations of a program as they are.
  Vars call(const Program& program, const Vars& inputs);
  Var add_input(const Type& type) { return builder_.add_input(type); }
  Program finish(Vars outputs) && { return std::move(builder_).build(std::move(outputs)); }

  Type type(Var var) const { return builder_.type(var); }
  /// The equation that assigns `var`, or null for an input. Valid until the next addition.
  const Equation* producer(Var var) const;
  void set_location(Location location) { location_ = location; }

  // Shorthands, which add nothing where nothing changes.

  Var constant(Scalar value);
  Var filled(const Type& type, Scalar value);
  Var convert(Var var, DType dtype);
  Var reshape(Var var, const Shape& shape);
  Var transpose(Var var, const Dims& permutation);
  /// `count` elements from `start` along one axis.
  Var slice_axis(Var var, int axis, std::int64_t start, std::int64_t count);
  /// `array[index]`, for a scalar index.
  Var read_row(Var array, Var index);
  /// `array` with `block` written at `start` along `axis`.
  Var write_block(Var array, Var block, int axis, Var start);

 private:
  void note_producers(std::size_t first_equation);

  ProgramBuilder builder_;
  std::vector<int> producers_;
  Location location_;
};

/// Gives the variables that replace an equation's results, or nothing to keep the equation.
using RewriteRule = std::function<std::optional<Vars>(Rewriter&, const Op&, const Vars& inputs)>;

/// Applies the rule to each equation of this program, and leaves nested programs alone.
Program replace_own_equations(const Program& program, const RewriteRule& rule);
/// Applies the rule everywhere, to nested programs first.
Program replace_equations(const Program& program, const RewriteRule& rule);

/// The same for a rule about ops with nested programs. It spares a program with none the copy.
Program replace_nesting_equations(const Program& program, const RewriteRule& rule);

/// The op with `pass` applied to each of its nested programs.
Op map_programs(const Op& op, const std::function<Program(const Program&)>& pass);

}  // namespace weft::ir
