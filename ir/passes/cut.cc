#include "weft/ir/passes/cut.h"

#include <algorithm>
#include <utility>

#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"

namespace weft::ir {
namespace {

using detail::joined, detail::Mask, detail::picked;

/// Flags the inner labels of an array's axes that are cut. The outer array may be a stack of it.
void pass_in(const Cut& outer_cut, const Dims& outer, const Dims& inner, Mask& flags) {
  for (int back = 1; back <= inner.size(); ++back) {
    if (outer_cut.cuts(outer[outer.size() - back])) flags[inner[inner.size() - back]] = true;
  }
}

Program cut_nested(const Op& op, std::size_t which, const OpLabels& labels, const Cut& cut) {
  return cut_program(op.programs()[which], labels.programs[which],
                     cut_in_program(op, which, labels, cut));
}

/// The op with the shapes in its parameters cut.
Op resized(const Op& op, const OpLabels& labels, const Cut& cut) {
  if (op.is(kReshape) || op.is(kBroadcast)) {
    return op.with(Reshape{cut.part_of(op.as<Reshape>().shape, labels.results[0])});
  }
  if (op.is(kSlice)) {
    Slice slice = op.as<Slice>();
    slice.shape = cut.part_of(slice.shape, labels.results[0]);
    return op.with(slice);
  }
  if (op.family() != Family::kWindow) return op;
  Conv conv = op.as<Conv>();
  conv.input = cut.part_of(conv.input, op.is(kConvInput) ? labels.results[0] : labels.operands[0]);
  conv.kernel =
      cut.part_of(conv.kernel, op.is(kConvKernel) ? labels.results[0] : labels.operands[1]);
  return op.with(conv);
}

Var add_iota(Rewriter& rewriter, const Iota& whole, const Dims& labels, const Cut& cut, Var first) {
  const Shape shape = cut.part_of(whole.shape, labels);
  if (!cut.cuts(labels[whole.axis]))
    return rewriter.add(kIota({whole.dtype, shape, whole.axis}), {});
  const Var unit = rewriter.constant(Scalar::of(whole.shape[whole.axis] / cut.units));
  const Var positions = rewriter.add(
      kAdd, {rewriter.add(kIota({i64, shape, whole.axis}), {}), rewriter.add(kMul, {first, unit})});
  return rewriter.convert(positions, whole.dtype);
}

/// An indexed axis can only be cut if its index counts the rows, which now start at 0 again.
Var add_windows(Rewriter& rewriter, const Op& op, const OpLabels& labels, const Cut& cut,
                Vars operands) {
  Windows windows = op.as<Windows>();
  const Dims& array = labels.operands[0];
  for (int axis = 0; axis < array.size(); ++axis) {
    if (!cut.cuts(array[axis])) continue;
    const int nth = position(windows.axes, axis);
    if (nth < 0) {
      windows.window[axis] = rewriter.type(operands[0]).shape[axis];
      continue;
    }
    const std::size_t index = operands.size() - windows.axes.size() + nth;
    const auto [dtype, shape] = rewriter.type(operands[index]);
    operands[index] =
        rewriter.add(kIota({dtype, shape, position(labels.operands[index], array[axis])}), {});
  }
  return rewriter.add(op.with(windows), std::move(operands));
}

template <class Loop>
Op with_one_more_constant(const Op& op) {
  Loop loop = op.as<Loop>();
  ++loop.constants;
  return op.with(loop);
}

}  // namespace

int Cut::axis_in(const Dims& array) const {
  const auto* found = std::ranges::find_if(array, [&](std::int64_t label) { return cuts(label); });
  return found == array.end() ? -1 : static_cast<int>(found - array.begin());
}

Shape Cut::part_of(Shape shape, const Dims& array) const {
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (cuts(array[axis])) shape[axis] = shape[axis] / units * count;
  }
  return shape;
}

Cut cut_in_program(const Op& op, std::size_t which, const OpLabels& labels, const Cut& cut) {
  const Program& program = op.programs()[which];
  const ProgramLabels& own = labels.programs[which];
  Cut inner{Mask(own.labels.size()), cut.count, cut.units};
  const std::size_t first_operand = op.is(kCond) ? 1 : 0;
  for (std::size_t i = 0; i < program.inputs().size(); ++i) {
    pass_in(cut, labels.operands[first_operand + i], own.vars[program.inputs()[i]], inner.labels);
  }
  if (op.is(kWhile) && which == 0) return inner;
  for (std::size_t i = 0; i < program.outputs().size(); ++i) {
    pass_in(cut, labels.results[i], own.vars[program.outputs()[i]], inner.labels);
  }
  return inner;
}

Cut cut_in_equation(const Equation& equation, const OpLabels& own, const ProgramLabels& labels,
                    const Cut& cut) {
  Cut inner{Mask(own.labels.size()), cut.count, cut.units};
  for (std::size_t i = 0; i < own.operands.size(); ++i) {
    pass_in(cut, labels.vars[equation.inputs[i]], own.operands[i], inner.labels);
  }
  for (std::size_t i = 0; i < own.results.size(); ++i) {
    pass_in(cut, labels.vars[equation.outputs[i]], own.results[i], inner.labels);
  }
  return inner;
}

Program cut_program(const Program& program, const ProgramLabels& labels, const Cut& cut) {
  Rewriter rewriter;
  const Var first = rewriter.add_input({i64, {}});
  Vars names(program.var_count());
  for (const Var input : program.inputs()) {
    const auto& [dtype, shape] = program.type(input);
    names[input] = rewriter.add_input({dtype, cut.part_of(shape, labels.vars[input])});
  }
  for (std::size_t i = 0; i < program.equations().size(); ++i) {
    const Equation& equation = program.equations()[i];
    const Vars results =
        add_part(rewriter, program, i, labels, cut, picked(names, equation.inputs), first);
    for (std::size_t k = 0; k < results.size(); ++k) names[equation.outputs[k]] = results[k];
  }
  return std::move(rewriter).finish(picked(names, program.outputs()));
}

Op cut_control(const Op& op, const OpLabels& labels, const Cut& cut) {
  std::vector<Program> programs;
  while (programs.size() < op.programs().size()) {
    programs.push_back(cut_nested(op, programs.size(), labels, cut));
  }
  const Op part = op.with_programs(std::move(programs));
  if (op.is(kScan)) return with_one_more_constant<Scan>(part);
  if (op.is(kWhile)) return with_one_more_constant<While>(part);
  if (!op.is(kPmap)) return part;
  Pmap pmap = op.as<Pmap>();
  pmap.in_mapped = inserted(pmap.in_mapped, 0, 0);
  return part.with(pmap);
}

Vars add_part(Rewriter& rewriter, const Op& op, const OpLabels& labels, const Cut& cut,
              Vars operands, Var first) {
  if (detail::count_flags(cut.labels) == 0) return rewriter.add_all(op, std::move(operands));
  if (op.family() == Family::kCall) {
    return rewriter.call(cut_nested(op, 0, labels, cut), joined(Vars{first}, operands));
  }
  if (!labels.programs.empty()) {
    operands.insert(operands.begin() + (op.is(kCond) ? 1 : 0), first);
    return rewriter.add_all(cut_control(op, labels, cut), std::move(operands));
  }
  if (op.is(kIota)) return {add_iota(rewriter, op.as<Iota>(), labels.results[0], cut, first)};
  if (op.family() == Family::kIndex) {
    return {add_windows(rewriter, op, labels, cut, std::move(operands))};
  }
  return rewriter.add_all(resized(op, labels, cut), std::move(operands));
}

Vars add_part(Rewriter& rewriter, const Program& program, std::size_t index,
              const ProgramLabels& labels, const Cut& cut, Vars operands, Var first) {
  const Equation& equation = program.equations()[index];
  const OpLabels& own = labels.equations[index];
  rewriter.set_location(equation.location);
  return add_part(rewriter, equation.op, own, cut_in_equation(equation, own, labels, cut),
                  std::move(operands), first);
}

}  // namespace weft::ir
