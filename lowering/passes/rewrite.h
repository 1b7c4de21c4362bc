// The frame of a pass: copy a program equation by equation, replacing some.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "weft/ir/program.h"

namespace weft::lowering {

using Vars = std::vector<ir::Var>;

/// The new program. What is added gets the location of the equation that is being rewritten.
class Rewriter {
 public:
  Vars add_all(const ir::Op& op, Vars inputs);
  /// Adds an op that has one result.
  ir::Var add(const ir::Op& op, Vars inputs) { return add_all(op, std::move(inputs)).front(); }
  /// Adds the equations of a program as they are.
  Vars call(const ir::Program& program, const Vars& inputs);
  ir::Var add_input(const ir::Type& type) { return builder_.add_input(type); }
  ir::Program finish(Vars outputs) && { return std::move(builder_).build(std::move(outputs)); }

  ir::Type type(ir::Var var) const { return builder_.type(var); }
  /// The equation that assigns `var`, or null for an input. Valid until the next addition.
  const ir::Equation* producer(ir::Var var) const;
  void set_location(Location location) { location_ = location; }

  // Shorthands, which add nothing where nothing changes.

  ir::Var constant(ir::Scalar value);
  ir::Var filled(const ir::Type& type, ir::Scalar value);
  ir::Var convert(ir::Var var, DType dtype);
  ir::Var reshape(ir::Var var, const Shape& shape);
  ir::Var transpose(ir::Var var, const Dims& permutation);
  /// `count` elements from `start` along one axis.
  ir::Var slice_axis(ir::Var var, int axis, std::int64_t start, std::int64_t count);
  /// `array[index]`, for a scalar index.
  ir::Var read_row(ir::Var array, ir::Var index);
  /// `array` with `block` written at `start` along `axis`.
  ir::Var write_block(ir::Var array, ir::Var block, int axis, ir::Var start);

 private:
  void note_producers(std::size_t first_equation);

  ir::ProgramBuilder builder_;
  std::vector<int> producers_;
  Location location_;
};

/// Gives the variables that replace an equation's results, or nothing to keep the equation.
using RewriteRule =
    std::function<std::optional<Vars>(Rewriter&, const ir::Op&, const Vars& inputs)>;

/// Applies the rule to each equation of this program, and leaves nested programs alone.
ir::Program rewrite_flat(const ir::Program& program, const RewriteRule& rule);
/// Applies the rule everywhere, to nested programs first.
ir::Program rewrite(const ir::Program& program, const RewriteRule& rule);

/// The same for a rule about ops with nested programs. It spares a program with none the copy.
ir::Program rewrite_nesting_ops(const ir::Program& program, const RewriteRule& rule);

/// The op with `pass` applied to each of its nested programs.
ir::Op map_programs(const ir::Op& op, const std::function<ir::Program(const ir::Program&)>& pass);

}  // namespace weft::lowering
