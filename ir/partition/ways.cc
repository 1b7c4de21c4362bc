// How the devices can share the work of one op, and which of those ways it takes.
#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "weft/base/lists.h"
#include "weft/ir/analysis/kinds.h"
#include "weft/ir/dims.h"
#include "weft/ir/partition/splits.h"
#include "weft/ir/selection.h"

namespace weft::ir::partition {
namespace {

using detail::each;
using enum Way::Kind;

/// Whether an operand is split as the way wants it.
bool suits(const Step& step, const Way& way) {
  for (int i = 0; i < step.operand_count(); ++i) {
    if (way.operands[i] != kNotSplit && way.operands[i] == step.state(i).axis) return true;
  }
  return false;
}

Way along_label(Way::Kind kind, const OpLabels& labels, std::int64_t label) {
  const auto axis_in = [&](const Dims& array) { return position(array, label); };
  return {kind, each(labels.operands, axis_in), each(labels.results, axis_in),
          labels.labels[label].combiner};
}

/// One that splits the first operand and the result.
Way of_first_operand(Way::Kind kind, const Step& step, int operand_axis, int result_axis) {
  Way way = whole_way(step);
  way.kind = kind;
  way.operands[0] = operand_axis;
  way.results[0] = result_axis;
  return way;
}

/// For ops whose arrays line up by their last axes. Labels would not do: an axis of one row has
/// none, and `x[0:1]` should stay with the device that has it.
Way aligned_way(const Step& step, int axis) {
  const Op& op = step.op();
  const bool is_elementwise = op.family() == Family::kElementwise;
  Way way{.kind = is_elementwise ? kElementwise : kView, .results = {axis}, .is_lazy = true};
  for (int i = 0; i < step.operand_count(); ++i) {
    const int own = axis - step.result().rank() + step.operand(i).rank();
    const bool is_repeated = own < 0 || ((is_elementwise || op.is(kBroadcast)) &&
                                         step.operand(i).shape[own] != step.result().shape[axis]);
    way.operands.push_back(is_repeated ? kNotSplit : own);
  }
  if (!op.is(kSlice)) return way;
  const Shape& operand = step.operand(0).shape;
  way.is_lazy = std::abs(op.as<Slice>().step[axis]) == 1;
  if (step.state(0).axis == axis && step.state(0).home == operand[axis] &&
      is_narrow(op.as<Slice>(), operand, axis) &&
      !step.analysis.is_widely_read[step.equation.inputs[0]]) {
    way.kind = kNarrowSlice;
  }
  return way;
}

std::optional<Way> reordering_way(const Step& step, int axis) {
  const Shape& result = step.result().shape;
  const int own = step.op().is(kTranspose)
                      ? static_cast<int>(step.op().as<Transpose>().permutation[axis])
                  : result[axis] > 1 ? axis_after_reshape(result, axis, step.operand(0).shape)
                                     : kNotSplit;
  if (own == kNotSplit) return std::nullopt;
  Way way = of_first_operand(kView, step, own, axis);
  way.is_lazy = step.operand(0).shape[own] == result[axis];
  return way;
}

bool is_indexed(const Step& step, int axis) {
  return step.op().family() == Family::kIndex && contains(step.op().as<Windows>().axes, axis);
}

std::optional<Way> folding_way(const Step& step) {
  const OpLabels labels = step.labels();
  for (int i = 0; i < step.operand_count(); ++i) {
    const int axis = step.state(i).axis;
    if (axis == kNotSplit || labels.operands[i][axis] == kNoLabel) continue;
    if (step.op().is(kConvKernel) && axis > 0 && axis + 1 < step.operand(i).rank()) {
      return Way{kConvolution, {axis, axis}, {kNotSplit}, &kAdd};
    }
    const std::int64_t label = labels.operands[i][axis];
    if (labels.labels[label].role == Role::kFolded) return along_label(kFold, labels, label);
  }
  return std::nullopt;
}

/// The first few of a long row are among the first few of its blocks.
std::optional<Way> selecting_way(const Step& step) {
  constexpr std::int64_t kMaxCandidates = 4096;
  const int last = step.operand(0).rank() - 1;
  if (!step.op().is(kArgselect) || step.state(0).axis != last) return std::nullopt;
  const Selection& selection = step.op().as<Selection>();
  const std::int64_t candidates = (selection.start + selection.count) * step.devices();
  if (candidates > std::min(kMaxCandidates, step.operand(0).shape[last] / 4)) return std::nullopt;
  return of_first_operand(kFirstFew, step, last, kNotSplit);
}

/// A table stays where it is if less would travel that way.
std::optional<Way> table_way(const Step& step) {
  const int axis = step.state(0).axis;
  if (!step.op().is(kGather) || axis == kNotSplit || step.operand(0).shape[axis] == 1 ||
      step.result().size() >= step.operand(0).size()) {
    return std::nullopt;
  }
  const OpLabels labels = step.labels();
  const std::int64_t label = labels.operands[0][axis];
  if (labels.labels[label].role == Role::kPasses) return along_label(kByRows, labels, label);
  Way way = of_first_operand(kLookup, step, axis, kNotSplit);
  way.combiner = &kOr;
  // The result is split as the indices are, although every device reads all of those.
  const int grid_rank = step.result().rank() - step.operand(0).rank();
  for (int i = step.operand_count() - 1; i > 0; --i) {
    const int own = step.state(i).axis;
    if (own != kNotSplit) way.results[0] = own + grid_rank - step.operand(i).rank();
  }
  return way;
}

/// Axes of one row come last, since such a split leaves all other devices idle.
std::optional<Way> way_along_a_split(const Step& step, bool has_one_row) {
  for (int axis = 0; axis < step.result().rank(); ++axis) {
    if ((step.result().shape[axis] == 1) != has_one_row) continue;
    std::optional<Way> way = way_along(step, axis);
    if (!way || !suits(step, *way)) continue;
    // For a histogram the bins travel, and not the data.
    std::optional<Way> folding = way->is(kScatter) && step.operand(1).size() > step.result().size()
                                     ? folding_way(step)
                                     : std::nullopt;
    if (folding) folding->results[0] = axis;
    return folding ? folding : way;
  }
  return std::nullopt;
}

/// If an op needs the axis whole that its operand is split along, as a sort does, the operand is
/// split along another. That moves less than a gather, and no device holds all of it.
std::optional<Way> way_along_another_axis(const Step& step) {
  for (int axis = 0; axis < step.result().rank(); ++axis) {
    if (step.result().shape[axis] < step.devices()) continue;
    std::optional<Way> way = way_along(step, axis);
    for (int i = 0; way && i < step.operand_count(); ++i) {
      const int own = step.state(i).axis;
      if (own != kNotSplit && step.operand(i).shape[own] > 1 && way->operands[i] != kNotSplit &&
          step.operand(i).shape[way->operands[i]] >= step.devices()) {
        return way;
      }
    }
  }
  return std::nullopt;
}

/// Whether the op of partial sums gives partial sums. Halves are held in f32, so theirs does not.
bool is_linear_in_partial_sums(const Step& step) {
  const Op& op = step.op();
  const auto is_partial = [&](int i) {
    return step.state(i).combiner == &kAdd && step.analysis.uses[step.equation.inputs[i]] == 1 &&
           Form::partial(kAdd).share_of(step.operand(i)) == step.operand(i);
  };
  const auto is_plain_factor = [&](int i) {
    const Equation* producer = step.analysis.producers[step.equation.inputs[i]];
    return producer && producer->op.is(kConstant) && is_float(step.operand(i).dtype) &&
           std::isnormal(producer->op.as<Constant>().value.as<double>());
  };
  if (op.is(kAdd) || op.is(kSub)) {
    return is_partial(0) && is_partial(1) && step.operand(0) == step.operand(1);
  }
  if (op.is(kMul) && is_partial(1) && is_plain_factor(0)) return true;
  if (op.is(kMul) || op.is(kDiv)) return is_partial(0) && is_plain_factor(1);
  return (op.is(kNeg) || op.is(kReshape) || op.is(kTranspose) || op.is(kReduceSum)) &&
         is_partial(0);
}

/// For the ops that say themselves how they are split.
std::optional<Way> prescribed_way(const Step& step) {
  const Op& op = step.op();
  const std::string& name = step.analysis.mesh_axis.name;
  Dims axes;
  for (int i = 0; i < step.operand_count(); ++i) axes.push_back(step.state(i).axis);
  if (op.is(kBarrier)) return Way{kIdentity, axes, axes};
  if (op.is(kCheck)) return Way{kCheckRows, Dims::filled(axes.size(), axes[0])};
  if (op.is(kReshard)) {
    const std::vector<std::string>& splits = op.as<Reshard>().splits;
    const auto found = std::ranges::find(splits, name);
    const Dims axis = found == splits.end() ? kNotSplit : found - splits.begin();
    return Way{kIdentity, axis, axis};
  }
  if (!op.is(kPmap) || op.as<Pmap>().axis_name != name) return std::nullopt;
  const auto axis_of = [](std::int64_t is_mapped) { return is_mapped != 0 ? 0 : kNotSplit; };
  return Way{kManual, each(op.as<Pmap>().in_mapped, axis_of),
             each(op.as<Pmap>().out_mapped, axis_of)};
}

}  // namespace

bool is_narrow(const Slice& slice, const Shape& operand, int axis) {
  const Dims others = axis == kNotSplit ? Dims() : Dims(axis);
  return 2 * product(drop(slice.shape, others)) <= product(drop(operand, others));
}

Way whole_way(const Step& step) {
  return {kWhole, Dims::filled(step.operand_count(), kNotSplit),
          Dims::filled(static_cast<int>(step.equation.outputs.size()), kNotSplit)};
}

std::optional<Way> way_along(const Step& step, int axis) {
  const Op& op = step.op();
  if (op.has_effects() || step.result().size() == 0) return std::nullopt;
  if (op.is(kReshape) || op.is(kTranspose)) return reordering_way(step, axis);
  if (op.family() == Family::kElementwise || op.is(kBroadcast) || op.is(kSlice) || op.is(kPad) ||
      op.is(kConcatenate) || op.is(kIota)) {
    return aligned_way(step, axis);
  }
  if (!op.programs().empty()) return std::nullopt;
  const OpLabels labels = step.labels();
  const std::int64_t label = labels.results[0][axis];
  if (label == kNoLabel) return std::nullopt;
  const Role role = labels.labels[label].role;
  if (role == Role::kPasses) return along_label(kByRows, labels, label);
  if (role == Role::kShifted) return of_first_operand(kConvolution, step, axis, axis);
  if (is_cumulative(op)) return of_first_operand(kCumulative, step, axis, axis);
  if (!op.is(kGather) && is_indexed(step, axis))
    return of_first_operand(kScatter, step, axis, axis);
  return std::nullopt;
}

Way choose_way(const Step& step) {
  if (std::optional<Way> way = prescribed_way(step)) return *way;
  Way whole = whole_way(step);
  if (whole.results.empty() || step.op().has_effects()) return whole;
  if (!step.has_split_operand()) {
    return is_linear_in_partial_sums(step) ? Way{kLinear, whole.operands, whole.results, &kAdd}
                                           : whole;
  }
  std::optional<Way> way = table_way(step);
  if (!way) way = way_along_a_split(step, /*has_one_row=*/false);
  if (!way) way = folding_way(step);
  if (!way) way = selecting_way(step);
  if (!way) way = way_along_a_split(step, /*has_one_row=*/true);
  if (!way) way = way_along_another_axis(step);
  return way.value_or(whole);
}

}  // namespace weft::ir::partition
