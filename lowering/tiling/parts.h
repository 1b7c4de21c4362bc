// What the levels of tiling share: asking about a chain's labels, and taking a part along one.
#pragma once

#include <cstdint>
#include <optional>

#include "weft/ir/passes/cut.h"
#include "weft/lowering/passes/formulas.h"

namespace weft::lowering {

/// Names a label in a way that outlasts a rewrite of the program.
struct InputAxis {
  int input, axis;
};

/// A program with no nested ones, and with one result in each equation.
struct LabelledProgram {
  explicit LabelledProgram(const ir::Program& some_program)
      : program(some_program), labels(ir::label_axes(program)) {}

  std::int64_t label_of(InputAxis at) const {
    return labels.vars[program.inputs()[at.input]][at.axis];
  }
  std::int64_t extent_of(InputAxis at) const {
    return program.type(program.inputs()[at.input]).shape[at.axis];
  }
  /// -1 if the variable lacks the label.
  int axis_in(ir::Var var, std::int64_t label) const;
  std::optional<InputAxis> input_axis_of(std::int64_t label) const;
  /// The axes of the inputs that have the labels of the largest float that is computed.
  std::vector<InputAxis> widest_axes() const;
  ir::Type widest() const;

  /// Whether each equation can be done in parts along the label, between any two elements.
  bool can_cut(InputAxis at) const;
  bool can_cut(InputAxis at, std::size_t equation) const;
  /// Whether an operand has the label and the result does not.
  bool folds(const ir::Equation& equation, std::int64_t label) const;
  ir::Cut cut(InputAxis at, std::int64_t count) const;

  /// The program for `count` elements along the label. It takes the whole inputs, and then the
  /// number of the first element. So a loop inside can read its own part straight from them.
  ir::Program part(InputAxis at, std::int64_t count) const;

  ir::Program program;
  ir::ProgramLabels labels;
};

/// `count` elements from `first` along an axis, or all of the array if that is -1.
Symbol read_part(Symbol array, int axis, Symbol first, std::int64_t count);
/// Those of the axes that have more than one element. Only their order matters to memory.
Dims long_axes(const Shape& shape, const Dims& axes);
std::int64_t bytes_of(const std::vector<ir::Type>& types);
/// An array that a loop will fill.
Symbol unwritten(ir::Rewriter* rewriter, const ir::Type& type);
Symbol index_constant(ir::Rewriter* rewriter, std::int64_t value);

/// What combines the partial results of a reduction, a product or a scatter.
const ir::Primitive& combiner_of(const ir::Op& fold);
/// A total of this many parts, before the first. A long sum is kept in f64.
Symbol start_total(ir::Rewriter* rewriter, const ir::Op& fold, ir::Type part, std::int64_t parts);
Symbol add_to_total(const ir::Op& fold, Symbol total, Symbol part);

}  // namespace weft::lowering
