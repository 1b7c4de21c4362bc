#include "weft/ir/passes/label_last.h"

#include <algorithm>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/analysis/kinds.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"

namespace weft::ir {
namespace {

using detail::each;

/// The permutation that moves an axis to the end, or changes nothing if that is -1.
Dims moving_last(int rank, int axis) {
  const Dims all = Dims::range(0, rank);
  return axis < 0 ? all : join(drop(all, {axis}), {axis});
}

class LabelMover {
 public:
  LabelMover(const Program& program, const ProgramLabels& labels, std::int64_t label)
      : program_(program), labels_(labels), label_(label), moved_(program.var_count()) {}

  Program run() && {
    const Vars inputs = rewriter_.add_inputs(program_.input_types());
    if (!program_.equations().empty()) rewriter_.set_location(program_.equations()[0].location);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      moved_[program_.inputs()[i]] = rewriter_.transpose(inputs[i], order_of(program_.inputs()[i]));
    }
    for (const Equation& equation : program_.equations()) add(equation);
    Vars outputs = each(program_.outputs(), [&](Var output) { return as_it_was(output); });
    return std::move(rewriter_).finish(std::move(outputs));
  }

 private:
  int axis_in(Var var) const { return position(labels_.vars[var], label_); }
  bool has_label(Var var) const { return axis_in(var) >= 0; }
  Dims order_of(Var var) const { return moving_last(program_.type(var).rank(), axis_in(var)); }
  Var as_it_was(Var var) {
    return rewriter_.transpose(moved_[var], inverse_permutation(order_of(var)));
  }

  void add(const Equation& equation) {
    rewriter_.set_location(equation.location);
    const auto has_it = [&](Var var) { return has_label(var); };
    const bool is_touched = std::ranges::any_of(equation.inputs, has_it) ||
                            std::ranges::any_of(equation.outputs, has_it);
    if (const std::optional<Var> result = is_touched ? add_moved(equation) : std::nullopt) {
      moved_[equation.outputs[0]] = *result;
      return;
    }
    const Vars results = rewriter_.add_all(
        equation.op, each(equation.inputs, [&](Var input) { return as_it_was(input); }));
    for (std::size_t i = 0; i < results.size(); ++i) {
      moved_[equation.outputs[i]] = rewriter_.transpose(results[i], order_of(equation.outputs[i]));
    }
  }

  /// Nothing if the op can only work on arrays as they were.
  std::optional<Var> add_moved(const Equation& equation) {
    const Op& op = equation.op;
    if (op.family() == Family::kIndex) return add_windows(equation);
    const std::optional<Op> moved_op = with_moved_axes(equation);
    if (!moved_op) return std::nullopt;
    const bool broadcasts = op.family() == Family::kElementwise || op.is(kBroadcast);
    const auto operand = [&](Var input) {
      return broadcasts ? aligned(input, order_of(equation.outputs[0])) : moved_[input];
    };
    return rewriter_.add(*moved_op, each(equation.inputs, operand));
  }

  /// An operand that is broadcast to an array whose axes are put in this order.
  Var aligned(Var operand, const Dims& order) {
    const Shape& shape = program_.type(operand).shape;
    if (shape.empty()) return moved_[operand];
    const Shape padded = join(Dims::filled(order.size() - shape.size(), 1), shape);
    return rewriter_.reshape(moved_[operand], pick(padded, order));
  }

  std::optional<Op> with_moved_axes(const Equation& equation) const {
    const Op& op = equation.op;
    if (op.family() == Family::kElementwise) return op;
    if (op.family() == Family::kShape) return with_moved_shape(equation);
    const Dims order = order_of(equation.inputs[0]);
    if (op.is(kDot)) {
      const auto& [lhs, rhs, result] = op.as<Dot>();
      return kDot({pick(lhs, order), pick(rhs, order_of(equation.inputs[1])),
                   pick(result, order_of(equation.outputs[0]))});
    }
    if (op.family() != Family::kReduce) return std::nullopt;
    if (is_cumulative(op)) {
      const auto [axis, reverse] = op.as<Cumulative>();
      return op.with(Cumulative{position(order, axis), reverse});
    }
    Dims axes;
    for (int axis = 0; axis < order.size(); ++axis) {
      if (contains(op.as<Reduce>().axes, order[axis])) axes.push_back(axis);
    }
    return op.with(Reduce{axes});
  }

  Op with_moved_shape(const Equation& equation) const {
    const Op& op = equation.op;
    const Dims order = order_of(equation.outputs[0]);
    const Shape shape = pick(program_.type(equation.outputs[0]).shape, order);
    if (op.is(kIota))
      return kIota({op.as<Iota>().dtype, shape, position(order, op.as<Iota>().axis)});
    if (op.is(kConcatenate)) return kConcatenate({position(order, op.as<Concatenate>().axis)});
    if (op.is(kSlice)) {
      return kSlice({pick(op.as<Slice>().start, order), pick(op.as<Slice>().step, order), shape});
    }
    if (op.is(kPad)) {
      const auto& [low, high, interior] = op.as<Pad>();
      return kPad({pick(low, order), pick(high, order), pick(interior, order)});
    }
    if (!op.is(kTranspose)) return op.with(Reshape{shape});
    const Dims now_at = inverse_permutation(order_of(equation.inputs[0]));
    return kTranspose({pick(now_at, pick(op.as<Transpose>().permutation, order))});
  }

  /// Windows lie in a grid, and their own axes follow it. So the label gets no further than the end
  /// of the grid, and a transposition does the rest.
  std::optional<Var> add_windows(const Equation& equation) {
    if (has_label(equation.inputs[0])) return std::nullopt;
    const bool gathers = equation.op.is(kGather);
    const Var windows = gathers ? equation.outputs[0] : equation.inputs[1];
    const int rank = program_.type(windows).rank();
    const int grid_rank = rank - program_.type(equation.inputs[0]).rank();
    const Dims from_grid = moving_last(rank, grid_rank - 1);

    Vars operands{moved_[equation.inputs[0]]};
    if (!gathers)
      operands.push_back(rewriter_.transpose(moved_[windows], inverse_permutation(from_grid)));
    for (const Var index : detail::from(equation.inputs, std::ssize(operands))) {
      operands.push_back(aligned(index, moving_last(grid_rank, axis_in(windows))));
    }
    const Var result = rewriter_.add(equation.op, operands);
    return gathers ? rewriter_.transpose(result, from_grid) : result;
  }

  const Program& program_;
  const ProgramLabels& labels_;
  std::int64_t label_;
  Rewriter rewriter_;
  /// By old variable.
  Vars moved_;
};

}  // namespace

Program with_label_last(const Program& program, const ProgramLabels& labels, std::int64_t label) {
  return LabelMover(program, labels, label).run();
}

}  // namespace weft::ir
