#include "weft/lowering/tiling/parts.h"

#include <algorithm>

#include "weft/ir/dims.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

ir::Var widest_float(const ir::Program& program) {
  const auto size_of = [&](const ir::Equation& equation) {
    const ir::Type& type = program.type(equation.outputs[0]);
    const bool only_moves = equation.op.family() == ir::Family::kShape;
    return is_float(type.dtype) && !only_moves ? type.size() : 0;
  };
  return std::ranges::max_element(program.equations(), {}, size_of)->outputs[0];
}

}  // namespace

int LabelledProgram::axis_in(ir::Var var, std::int64_t label) const {
  return ir::position(labels.vars[var], label);
}

ir::Type LabelledProgram::widest() const { return program.type(widest_float(program)); }

std::optional<InputAxis> LabelledProgram::input_axis_of(std::int64_t label) const {
  for (int input = 0; label != ir::kNoLabel && input < std::ssize(program.inputs()); ++input) {
    if (const int axis = axis_in(program.inputs()[input], label); axis >= 0)
      return InputAxis{input, axis};
  }
  return std::nullopt;
}

std::vector<InputAxis> LabelledProgram::widest_axes() const {
  std::vector<InputAxis> axes;
  for (const std::int64_t label : labels.vars[widest_float(program)]) {
    if (const std::optional<InputAxis> axis = input_axis_of(label)) axes.push_back(*axis);
  }
  return axes;
}

bool LabelledProgram::can_cut(InputAxis at) const {
  for (std::size_t i = 0; i < program.equations().size(); ++i) {
    if (!can_cut(at, i)) return false;
  }
  return true;
}

bool LabelledProgram::can_cut(InputAxis at, std::size_t equation) const {
  const ir::OpLabels& op = labels.equations[equation];
  const ir::Vars vars =
      detail::joined(program.equations()[equation].inputs, program.equations()[equation].outputs);
  const std::vector<Dims> arrays = detail::joined(op.operands, op.results);
  // If it were two of the op's own labels, the parts would cover only blocks on a diagonal.
  std::optional<std::int64_t> own;
  for (std::size_t k = 0; k < vars.size(); ++k) {
    for (int axis = 0; axis < arrays[k].size(); ++axis) {
      if (labels.vars[vars[k]][axis] != label_of(at)) continue;
      if (!own) own = arrays[k][axis];
      if (own != arrays[k][axis] || op.labels[*own].role > ir::Role::kFolded ||
          program.type(vars[k]).shape[axis] != extent_of(at))
        return false;
    }
  }
  return true;
}

bool LabelledProgram::folds(const ir::Equation& equation, std::int64_t label) const {
  const auto has_label = [&](ir::Var var) { return axis_in(var, label) >= 0; };
  return !has_label(equation.outputs[0]) && std::ranges::any_of(equation.inputs, has_label);
}

ir::Cut LabelledProgram::cut(InputAxis at, std::int64_t count) const {
  ir::Cut along{detail::Mask(labels.labels.size()), count, extent_of(at)};
  along.labels[label_of(at)] = true;
  return along;
}

ir::Program LabelledProgram::part(InputAxis at, std::int64_t count) const {
  const std::vector<ir::Type> types =
      detail::joined(program.input_types(), std::vector{ir::Type{i64, {}}});
  return program_of(types, [&](const Symbols& inputs) {
    Symbols operands{inputs.back()};
    for (std::size_t i = 0; i + 1 < inputs.size(); ++i) {
      operands.push_back(
          read_part(inputs[i], axis_in(program.inputs()[i], label_of(at)), inputs.back(), count));
    }
    return call(ir::cut_program(program, labels, cut(at, count)), operands);
  });
}

Symbol read_part(Symbol array, int axis, Symbol first, std::int64_t count) {
  if (axis < 0) return array;
  Shape window = array.type().shape;
  window[axis] = count;
  return array.apply(ir::kGather({.axes = {axis}, .window = window, .clamp = true}), first);
}

Dims long_axes(const Shape& shape, const Dims& axes) {
  Dims found;
  for (const std::int64_t axis : axes) {
    if (shape[static_cast<int>(axis)] > 1) found.push_back(axis);
  }
  return found;
}

std::int64_t bytes_of(const std::vector<ir::Type>& types) {
  std::int64_t bytes = 0;
  for (const ir::Type& type : types) bytes += type.bytes();
  return bytes;
}

Symbol unwritten(ir::Rewriter* rewriter, const ir::Type& type) {
  return {rewriter, rewriter->unwritten(type)};
}

Symbol index_constant(ir::Rewriter* rewriter, std::int64_t value) {
  return {rewriter, rewriter->constant(ir::Scalar::of(value))};
}

const ir::Primitive& combiner_of(const ir::Op& fold) {
  const bool multiplies = fold.is(ir::kDot) || fold.family() == ir::Family::kWindow;
  return multiplies ? ir::kAdd : *fold.primitive()->combiner;
}

Symbol start_total(ir::Rewriter* rewriter, const ir::Op& fold, ir::Type part, std::int64_t parts) {
  const ir::Primitive& combiner = combiner_of(fold);
  // The parts have rounding errors of their own, and so may the level that adds up these totals.
  if (&combiner == &ir::kAdd && part.dtype == f32 && parts > kMaxPlainTerms / 2) part.dtype = f64;
  return {rewriter, rewriter->filled(part, ir::identity_of(combiner, part.dtype))};
}

Symbol add_to_total(const ir::Op& fold, Symbol total, Symbol part) {
  return total.apply(combiner_of(fold),
                     Symbol{part.rewriter, part.rewriter->convert(part.var, total.type().dtype)});
}

}  // namespace weft::lowering
