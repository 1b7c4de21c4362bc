// Programs are immutable, so a pass copies one equation by equation, and replaces some. The copy
// numbers its variables anew, and a `Rewriter` keeps track of that.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "weft/ir/program.h"

namespace weft::ir {

using Vars = std::vector<Var>;

class Rewriter;

/// Gives the variables that replace an equation's results, or nothing to keep the equation.
using RewriteRule = std::function<std::optional<Vars>(Rewriter&, const Op&, const Vars& inputs)>;

/// The new program. What is added gets the location of the equation that is being rewritten.
class Rewriter {
 public:
  /// For a program that is written from nothing.
  Rewriter() = default;
  /// For one that copies from `source`.
  explicit Rewriter(const Program& source)
      : source_(source), new_vars_(source.var_count(), kNone) {}

  Vars add_all(const Op& op, Vars inputs);
  /// Adds an op that has one result.
  Var add(const Op& op, Vars inputs) { return add_all(op, std::move(inputs)).front(); }
  /// Adds the equations of a program as they are.
  Vars call(const Program& program, const Vars& inputs);
  Var add_input(const Type& type) { return builder_.add_input(type); }
  Vars add_inputs(std::span<const Type> types);
  Program finish(Vars outputs) && { return std::move(builder_).build(std::move(outputs)); }

  Type type(Var var) const { return builder_.type(var); }
  /// The equation that assigns `var`, or null for an input. Valid until the next addition.
  const Equation* producer(Var var) const;
  void set_location(Location location) { location_ = location; }

  // Copying. "Old" variables are those of the source.

  /// Adds an input for each old variable, which need not be an input of the source.
  void copy_as_inputs(std::span<const Var> old);
  /// Adds an equation on old variables. A result that has been made an input stays that input.
  void copy(const Equation& equation) { copy(equation, equation.op); }
  /// The same, with another op in place of the equation's.
  void copy(const Equation& equation, const Op& op);
  /// What old variables have become.
  Vars renamed(std::span<const Var> old) const;
  /// `finish`, with outputs that are old variables.
  Program finish_with_old(std::span<const Var> outputs) && {
    return std::move(builder_).build(renamed(outputs));
  }
  /// The equation, on old variables, that a `RewriteRule` is being asked about.
  const Equation& old_equation() const { return *old_equation_; }

  // Shorthands, which add nothing where nothing changes.

  Var constant(Scalar value);
  Var filled(const Type& type, Scalar value);
  /// An array that a loop or a scatter will fill.
  Var unwritten(const Type& type);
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
  friend Program replace_own_equations(const Program& program, const RewriteRule& rule);
  static constexpr int kNone = -1;

  void rename(std::span<const Var> old, const Vars& vars);

  ProgramBuilder builder_;
  Location location_;
  std::optional<Program> source_;
  /// By old variable.
  Vars new_vars_;
  const Equation* old_equation_ = nullptr;
  /// By new variable, for the equations that there were at the last call of `producer`.
  mutable std::vector<int> producers_;
  mutable int indexed_equations_ = 0;
};

/// Applies the rule to each equation of this program, and leaves nested programs alone.
Program replace_own_equations(const Program& program, const RewriteRule& rule);
/// Applies the rule everywhere, to nested programs first.
Program replace_equations(const Program& program, const RewriteRule& rule);

/// The same for a rule about ops with nested programs. It spares a program with none the copy.
Program replace_nesting_equations(const Program& program, const RewriteRule& rule);

/// The op with `pass` applied to each of its nested programs.
Op map_programs(const Op& op, const std::function<Program(const Program&)>& pass);
/// The program with that done to each of its own ops.
Program map_nested_programs(const Program& program,
                            const std::function<Program(const Program&)>& pass);

}  // namespace weft::ir
