// Each rule ties axes together and says what they require. Ties go both ways and never come undone,
// so tying a loop's carries to their next values reaches the fixed point with no second round.
#include "weft/ir/analysis/labels.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/analysis/idle_rows.h"
#include "weft/ir/analysis/label_sets.h"
#include "weft/ir/dims.h"
#include "weft/ir/factorisations.h"
#include "weft/ir/fourier.h"
#include "weft/ir/primitives.h"
#include "weft/ir/rule_table.h"
#include "weft/ir/selection.h"
#include "weft/ir/unwritten.h"
#include "weft/ir/wrappers.h"

namespace weft::ir {
namespace {

using enum Role;
using detail::before, detail::from, detail::picked;

/// An op whose axes are being labelled. At first each has a label of its own, which passes.
struct Axes {
  const Op& op;
  std::span<const Type> operand_types;
  std::vector<Type> result_types;
  CountingAxes counting;
  LabelSets sets = {};
  std::vector<Dims> operands = sets.add(operand_types), results = sets.add(result_types);
  std::vector<ProgramLabels> programs = {};
};

Dims without_last(const Dims& dims, int count) { return subrange(dims, 0, dims.size() - count); }
Dims without_first(const Dims& dims) { return subrange(dims, 1, dims.size()); }

// Elementwise and shape.

void all_pass(Axes& /*axes*/) {}

void all_whole(Axes& axes) {
  for (const Dims& array : axes.operands) axes.sets.require_all(array, kWhole);
  for (const Dims& array : axes.results) axes.sets.require_all(array, kWhole);
}

void broadcasting(Axes& axes) {
  for (const Dims& operand : axes.operands) axes.sets.tie_axes(operand, axes.results[0]);
}

void check(Axes& axes) {
  for (const Dims& value : from(axes.operands, 1)) axes.sets.tie_axes(value, axes.operands[0]);
}

void barrier(Axes& axes) {
  for (std::size_t i = 0; i < axes.operands.size(); ++i) {
    axes.sets.tie_axes(axes.operands[i], axes.results[i]);
  }
}

/// [8, 3, 5] to [24, 5]: the 8 leads a group and the 5 survives, but a part of the 3 is scattered.
void reshape(Axes& axes) {
  const Dims &operand = axes.operands[0], &result = axes.results[0];
  Dims tied;
  for (int axis = 0; axis < operand.size(); ++axis) {
    if (operand[axis] == kNoLabel) continue;
    const int other =
        axis_after_reshape(axes.operand_types[0].shape, axis, axes.result_types[0].shape);
    if (other < 0) {
      axes.sets.require(operand[axis], kWhole);
    } else {
      axes.sets.tie(operand[axis], result[other]);
      tied.push_back(other);
    }
  }
  axes.sets.require_all(drop(result, tied), kWhole);
}

void transpose(Axes& axes) {
  axes.sets.tie_axes(pick(axes.operands[0], axes.op.as<Transpose>().permutation), axes.results[0]);
}

void shift(Axes& axes, int axis) {
  axes.sets.require(axes.operands[0][axis], kShifted);
  axes.sets.require(axes.results[0][axis], kShifted);
}

void slice(Axes& axes) {
  broadcasting(axes);
  const auto& params = axes.op.as<Slice>();
  for (int axis = 0; axis < params.shape.size(); ++axis) {
    if (params.step[axis] != 1 || params.shape[axis] != axes.operand_types[0].shape[axis]) {
      shift(axes, axis);
    }
  }
}

void pad(Axes& axes) {
  broadcasting(axes);
  const auto& [low, high, interior] = axes.op.as<Pad>();
  for (int axis = 0; axis < low.size(); ++axis) {
    if (low[axis] != 0 || high[axis] != 0 || interior[axis] != 0) shift(axes, axis);
  }
}

void concatenate(Axes& axes) {
  broadcasting(axes);
  shift(axes, static_cast<int>(axes.op.as<Concatenate>().axis));
}

// Reduce, dot and window.

void reduce(Axes& axes) {
  const Dims& folded = axes.op.as<Reduce>().axes;
  axes.sets.tie_axes(drop(axes.operands[0], folded), axes.results[0]);
  for (const std::int64_t label : pick(axes.operands[0], folded)) {
    axes.sets.fold(label, *axes.op.primitive()->combiner, {0});
  }
}

void cumulative(Axes& axes) {
  broadcasting(axes);
  axes.sets.require(axes.results[0][axes.op.as<Cumulative>().axis], kWhole);
}

void dot(Axes& axes) {
  const auto& [lhs, rhs, result] = axes.op.as<Dot>();
  const Dims names = join(lhs, join(rhs, result));
  const Dims labels = join(axes.operands[0], join(axes.operands[1], axes.results[0]));
  for (int i = 0; i < names.size(); ++i) {
    axes.sets.tie(labels[i], labels[position(names, names[i])]);
    if (i < lhs.size() && !contains(result, names[i])) axes.sets.fold(labels[i], kAdd, {0});
  }
}

/// A convolution and its two transposes each compute one of three arrays from the other two, and
/// sum over the labels that it lacks.
void convolution(Axes& axes) {
  const Op& op = axes.op;
  const Dims &a = axes.operands[0], &b = axes.operands[1], &result = axes.results[0];
  const Dims& input = op.is(kConvInput) ? result : a;
  const Dims& kernel = op.is(kConvKernel) ? result : b;
  const Dims& output = op.is(kConv) ? result : op.is(kConvInput) ? a : b;
  const auto tie = [&](std::int64_t x, std::int64_t y, const Primitive& summing, Role role) {
    axes.sets.tie(x, y);
    axes.sets.require_all({x, y}, role);
    if (op.is(summing)) axes.sets.fold(x == kNoLabel ? y : x, kAdd, {0});
  };
  const int last = input.size() - 1;
  const Role channels = op.as<Conv>().groups == 1 ? kPasses : kWhole;
  tie(input[0], output[0], kConvKernel, kPasses);
  for (int axis = 1; axis < last; ++axis) tie(input[axis], output[axis], kConvKernel, kShifted);
  tie(input[last], kernel[last - 1], kConv, channels);
  tie(output[last], kernel[last], kConvInput, channels);
  axes.sets.require_all(without_last(kernel, 2), kWhole);
}

// Index.

/// Ties the array and the indices to the windows, whose shape is a grid and then one window. Gives
/// the axes of the grid that do not go with an axis of the array.
Dims tie_windows(Axes& axes, const Dims& windows, const Shape& windows_shape, int first_index) {
  const auto& params = axes.op.as<Windows>();
  const Dims& array = axes.operands[0];
  const Dims grid = without_last(windows, array.size());
  const Dims window = subrange(windows, grid.size(), windows.size());
  axes.sets.tie_axes(drop(array, params.axes), drop(window, params.axes));
  axes.sets.require_all(pick(window, params.axes), kWhole);

  Dims batch;
  for (int i = 0; i < params.axes.size(); ++i) {
    const Dims& index = axes.operands[first_index + i];
    axes.sets.tie_axes(index, grid);
    const std::int64_t axis = params.axes[i];
    const int counts = axes.counting[first_index + i];
    const int in_grid = grid.size() - index.size() + counts;
    if (counts >= 0 && params.window[axis] == 1 &&
        windows_shape[in_grid] == axes.operand_types[0].shape[axis]) {
      axes.sets.tie(array[axis], grid[in_grid]);
      batch.push_back(in_grid);
    } else {
      axes.sets.require(array[axis], kWhole);
    }
  }
  return drop(grid, batch);
}

void gather(Axes& axes) { tie_windows(axes, axes.results[0], axes.result_types[0].shape, 1); }

void scatter(Axes& axes) {
  axes.sets.tie_axes(axes.operands[0], axes.results[0]);
  const Primitive* combiner = axes.op.primitive()->combiner;
  for (const std::int64_t label :
       tie_windows(axes, axes.operands[1], axes.operand_types[1].shape, 2)) {
    combiner ? axes.sets.fold(label, *combiner, {0}) : axes.sets.require(label, kWhole);
  }
}

// Host and collective.

/// The batch passes, and the last `own_axes` of the array are whole.
void tie_batch(Axes& axes, const Dims& array, int own_axes, const Dims& batch) {
  axes.sets.tie_axes(without_last(array, own_axes), batch);
  axes.sets.require_all(subrange(array, array.size() - own_axes, array.size()), kWhole);
}

void argsort(Axes& axes) {
  broadcasting(axes);
  axes.sets.require(axes.results[0].back(), kWhole);
}

void argselect(Axes& axes) {
  const Dims &elements = axes.operands[0], &positions = axes.results[0];
  axes.sets.tie_axes(without_last(elements, 1), without_last(positions, 1));
  axes.sets.require_all({elements.back(), positions.back()}, kWhole);
}

void fourier(Axes& axes) {
  const std::int64_t axis = axes.op.as<Fourier>().axis;
  for (const Dims& array : detail::joined(axes.operands, axes.results)) {
    axes.sets.tie_axes(drop(array, {axis}), drop(axes.results[0], {axis}));
    axes.sets.require(array[axis], kWhole);
  }
}

void factorisation(Axes& axes) {
  const Dims batch = without_last(axes.operands[0], 2);
  tie_batch(axes, axes.operands[0], 2, batch);
  for (const Dims& result : axes.results) {
    tie_batch(axes, result, result.size() - batch.size(), batch);
  }
}

/// Each column of the right-hand side is solved by itself.
void solve(Axes& axes) {
  const Dims& b = axes.operands.back();
  axes.sets.tie_axes(b, axes.results[0]);
  axes.sets.require(b[b.size() - 2], kWhole);
  for (std::size_t i = 0; i + 1 < axes.operands.size(); ++i) {
    const bool is_pivots = !is_inexact(axes.operand_types[i].dtype);
    tie_batch(axes, axes.operands[i], is_pivots ? 1 : 2, without_last(b, 2));
  }
}

/// An axis that has a row for each participant is whole.
void collective(Axes& axes) {
  if (axes.operands.empty()) return;
  broadcasting(axes);
  const Op& op = axes.op;
  if (op.is(kAllGather) || op.is(kAllToAll)) axes.sets.require(axes.results[0][0], kWhole);
  if (op.is(kPsumScatter)) axes.sets.require(axes.operands[0][0], kWhole);
}

// Call and control.

/// Ties axes to those of an inner op or program, which has labels of its own.
class Inner {
 public:
  Inner(LabelSets& sets, const std::vector<Label>& labels) : sets_(sets), labels_(labels) {}

  void tie(const Dims& outer, const Dims& inner) {
    for (int axis = 0; axis < outer.size(); ++axis) {
      if (inner[axis] == kNoLabel) continue;
      const Label& label = labels_[inner[axis]];
      const auto [entry, is_new] = added_.try_emplace(inner[axis]);
      if (is_new) entry->second = sets_.add({.role = label.role, .units = label.units});
      sets_.tie(outer[axis], entry->second);
    }
  }

  /// `results_for` tells which outer results the partial inner ones are. If it gives none, they are
  /// used as if they were complete.
  template <class ResultsFor>
  void pass_on_folds(const ResultsFor& results_for) {
    for (const auto& [inner, outer] : added_) {
      const Label& label = labels_[inner];
      if (!label.combiner) continue;
      const Dims results = results_for(label.folded_into);
      results.empty() ? sets_.require(outer, kWhole) : sets_.fold(outer, *label.combiner, results);
    }
  }

 private:
  LabelSets& sets_;
  const std::vector<Label>& labels_;
  std::map<std::int64_t, std::int64_t> added_;
};

/// Labels the next nested program, whose inputs and outputs have these axes. `counting` may leave
/// out the last inputs.
void tie_program(Axes& axes, const std::vector<Dims>& inputs, const std::vector<Dims>& outputs,
                 const CountingAxes& counting) {
  const Program& program = axes.op.programs()[axes.programs.size()];
  const ProgramLabels& own = axes.programs.emplace_back(label_axes(program, counting));
  Inner inner(axes.sets, own.labels);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    inner.tie(inputs[i], own.vars[program.inputs()[i]]);
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    inner.tie(outputs[i], own.vars[program.outputs()[i]]);
  }
  inner.pass_on_folds(
      [&](const Dims& partial) { return axes.op.family() == Family::kCall ? partial : Dims(); });
}

void call(Axes& axes) { tie_program(axes, axes.operands, axes.results, axes.counting); }

void cond(Axes& axes) {
  while (axes.programs.size() < axes.op.programs().size()) {
    tie_program(axes, from(axes.operands, 1), axes.results, from(axes.counting, 1));
  }
}

void tie_carries(Axes& axes, std::int64_t constants, std::int64_t carries) {
  for (std::int64_t i = 0; i < carries; ++i) {
    axes.sets.tie_axes(axes.operands[constants + i], axes.results[i]);
  }
}

void while_loop(Axes& axes) {
  const std::int64_t constants = axes.op.as<While>().constants;
  const CountingAxes counting = before(axes.counting, constants);
  tie_carries(axes, constants, std::ssize(axes.results));
  // The test of such a loop looks at all rows, but no row's result depends on the others.
  const bool is_test_harmless = leaves_idle_rows_alone(axes.op);
  tie_program(axes, is_test_harmless ? std::vector<Dims>() : axes.operands, {}, counting);
  tie_program(axes, axes.operands, axes.results, counting);
}

/// The axes of the arrays, or of one row of those that are stacked. The stacking axis is whole.
template <class IsStacked>
std::vector<Dims> rows_of(Axes& axes, std::vector<Dims> arrays, const IsStacked& is_stacked) {
  for (std::int64_t i = 0; i < std::ssize(arrays); ++i) {
    if (!is_stacked(i)) continue;
    axes.sets.require(arrays[i][0], kWhole);
    arrays[i] = without_first(arrays[i]);
  }
  return arrays;
}

void scan(Axes& axes) {
  const Scan& params = axes.op.as<Scan>();
  tie_carries(axes, params.constants, params.carries);
  const auto is_xs = [&](std::int64_t i) { return i >= params.constants + params.carries; };
  const auto is_ys = [&](std::int64_t i) { return i >= params.carries; };
  tie_program(axes, rows_of(axes, axes.operands, is_xs), rows_of(axes, axes.results, is_ys),
              before(axes.counting, params.constants));
}

void pmap(Axes& axes) {
  const Pmap& params = axes.op.as<Pmap>();
  const auto is_split = [&](std::int64_t i) { return params.in_mapped[i] != 0; };
  const auto is_joined = [&](std::int64_t i) { return params.out_mapped[i] != 0; };
  tie_program(axes, rows_of(axes, axes.operands, is_split), rows_of(axes, axes.results, is_joined),
              {});
}

using Rule = void (*)(Axes&);

Rule find_rule(const Primitive& primitive) {
  static const auto& rules = *new RuleTable<Rule>{
      {kConstant, all_pass},
      {kUnwritten, all_pass},
      {kIota, all_pass},
      {kBroadcast, broadcasting},
      {kReshape, reshape},
      {kTranspose, transpose},
      {kSlice, slice},
      {kPad, pad},
      {kConcatenate, concatenate},
      {kReduceSum, reduce},
      {kReduceProd, reduce},
      {kReduceMax, reduce},
      {kReduceMin, reduce},
      {kCumSum, cumulative},
      {kCumProd, cumulative},
      {kCumMax, cumulative},
      {kCumMin, cumulative},
      {kGather, gather},
      {kArgsort, argsort},
      {kArgselect, argselect},
      {kFft, fourier},
      {kRfft, fourier},
      {kIrfft, fourier},
      {kCheck, check},
      {kCallback, all_whole},
      {kArray, all_whole},
      {kCustomLinear, all_whole},
      {kCholesky, factorisation},
      {kEigh, factorisation},
      {kQr, factorisation},
      {kSvd, factorisation},
      {kEig, factorisation},
      {kDet, factorisation},
      {kSlogdet, factorisation},
      {kCofactors, factorisation},
      {kLu, factorisation},
      {kTriangularSolve, solve},
      {kLuSolve, solve},
      {kBarrier, barrier},
      {kReshard, barrier},
      {kCond, cond},
      {kWhile, while_loop},
      {kScan, scan},
      {kPmap, pmap},
  };
  if (const Rule* rule = rules.find(primitive)) return *rule;
  switch (primitive->family) {
    case Family::kElementwise:
      return broadcasting;
    case Family::kIndex:
      return scatter;
    case Family::kDot:
      return dot;
    case Family::kWindow:
      return convolution;
    case Family::kCall:
      return call;
    case Family::kCollective:
      return collective;
    default:
      return nullptr;
  }
}

// Programs.

bool can_count(const Type& type, int axis) {
  return is_integer(type.dtype) && itemsize(type.dtype) >= 4 && type.shape[axis] > 1 &&
         type.shape[axis] <= std::numeric_limits<std::int32_t>::max();
}

/// Where an axis of the first operand is in the result, if the op only moves or converts elements.
int axis_after(const Op& op, const Shape& operand, int axis, const Shape& result) {
  if (op.is(kConvert) || op.is(kBroadcast)) return axis + result.size() - operand.size();
  if (op.is(kTranspose)) return position(op.as<Transpose>().permutation, axis);
  const int other = op.is(kReshape) ? axis_after_reshape(operand, axis, result) : -1;
  return other >= 0 && result[other] == operand[axis] ? other : -1;
}

/// Tells which outputs of a program some partial results of an equation are.
class PartialOutputs {
 public:
  explicit PartialOutputs(const Program& program)
      : is_read_(program.var_count()), positions_(program.var_count()) {
    for (const Equation& equation : program.equations()) {
      for (const Var input : equation.inputs) is_read_[input] = true;
    }
    for (std::int64_t i = 0; i < std::ssize(program.outputs()); ++i) {
      positions_[program.outputs()[i]].push_back(i);
    }
  }

  /// None if an equation reads one, or if it is a scatter's, whose array would count in each part.
  Dims of(const Equation& equation, const Dims& results) const {
    Dims outputs;
    for (const Var var : picked(equation.outputs, results)) {
      if (is_read_[var] || equation.op.family() == Family::kIndex) return {};
      outputs = join(outputs, positions_[var]);
    }
    return outputs;
  }

 private:
  std::vector<bool> is_read_;
  std::vector<Dims> positions_;
};

}  // namespace

bool has_label_rule(const Primitive& primitive) { return find_rule(primitive) != nullptr; }

CountingAxes find_counting_axes(const Program& program, const CountingAxes& inputs) {
  CountingAxes counting(program.var_count(), -1);
  for (std::size_t i = 0; i < inputs.size(); ++i) counting[program.inputs()[i]] = inputs[i];
  for (const auto& [op, operands, results, location] : program.equations()) {
    if (results.size() != 1) continue;
    const Type& result = program.type(results[0]);
    int axis = op.is(kIota) ? static_cast<int>(op.as<Iota>().axis) : -1;
    if (!operands.empty() && counting[operands[0]] >= 0) {
      axis = axis_after(op, program.type(operands[0]).shape, counting[operands[0]], result.shape);
    }
    if (axis >= 0 && can_count(result, axis)) counting[results[0]] = axis;
  }
  return counting;
}

OpLabels label_axes(const Op& op, std::span<const Type> operands, const CountingAxes& counting) {
  Axes axes{op, operands, op.result_types(operands), counting};
  axes.counting.resize(operands.size(), -1);
  const Rule rule = find_rule(op.primitive());
  (rule ? rule : all_whole)(axes);
  std::vector<Label> labels = std::move(axes.sets).finish(axes.operands, axes.results);
  return {std::move(labels), std::move(axes.operands), std::move(axes.results),
          std::move(axes.programs)};
}

ProgramLabels label_axes(const Program& program, const CountingAxes& inputs) {
  const CountingAxes counting = find_counting_axes(program, inputs);
  const PartialOutputs partial_outputs(program);
  LabelSets sets;
  ProgramLabels all;
  for (Var var = 0; var < program.var_count(); ++var) {
    all.vars.push_back(sets.add({&program.type(var), 1})[0]);
  }
  for (const Equation& equation : program.equations()) {
    const OpLabels& own = all.equations.emplace_back(
        label_axes(equation.op, program.types(equation.inputs), picked(counting, equation.inputs)));
    Inner inner(sets, own.labels);
    for (std::size_t i = 0; i < own.operands.size(); ++i) {
      inner.tie(all.vars[equation.inputs[i]], own.operands[i]);
    }
    for (std::size_t i = 0; i < own.results.size(); ++i) {
      inner.tie(all.vars[equation.outputs[i]], own.results[i]);
    }
    inner.pass_on_folds([&](const Dims& results) { return partial_outputs.of(equation, results); });
  }
  std::vector<Dims> outputs = picked(all.vars, program.outputs());
  all.labels = std::move(sets).finish(all.vars, outputs);
  return all;
}

}  // namespace weft::ir
