#include "weft/ir/partition/constant_windows.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <utility>

#include "weft/ir/dims.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"

namespace weft::ir::partition {
namespace {

/// As a view an update takes a pass over its array. Of those that change less than this part of it,
/// only the first few are worth that: they are boundary conditions, and more are a tape.
constexpr std::int64_t kSmallUpdate = 16, kMaxSmallUpdates = 32;

/// An index array that is `start + step * i` along one of its axes, counted from the last as 1.
struct Progression {
  std::int64_t start = 0, step = 0;
  int axis_from_back = 0;
};

std::optional<Progression> combined(const Op& op, const Progression& a, const Progression& b) {
  // Products of such numbers cannot overflow.
  if (b.step != 0 || !std::in_range<std::int32_t>(a.start) ||
      !std::in_range<std::int32_t>(a.step) || !std::in_range<std::int32_t>(b.start)) {
    return std::nullopt;
  }
  if (op.is(kAdd)) return Progression{a.start + b.start, a.step, a.axis_from_back};
  return Progression{a.start * b.start, a.step * b.start, a.axis_from_back};
}

std::optional<Progression> progression_of(const Rewriter& rewriter, Var index, int depth = 8) {
  const Equation* producer = rewriter.producer(index);
  const Type type = rewriter.type(index);
  if (!producer || depth == 0 || (type.dtype != i32 && type.dtype != i64)) return std::nullopt;
  const Op& op = producer->op;
  const auto operand = [&](int i) {
    return progression_of(rewriter, producer->inputs[i], depth - 1);
  };
  if (op.is(kConstant)) return Progression{op.as<Constant>().value.as<std::int64_t>()};
  if (op.is(kIota)) {
    const auto axis = static_cast<int>(op.as<Iota>().axis);
    return type.shape[axis] == 1 ? Progression() : Progression{0, 1, type.rank() - axis};
  }
  if (op.is(kBroadcast)) return operand(0);
  if (op.is(kAdd) || op.is(kMul)) {
    const std::optional<Progression> a = operand(0), b = operand(1);
    if (!a || !b) return std::nullopt;
    return a->step == 0 ? combined(op, *b, *a) : combined(op, *a, *b);
  }
  std::optional<Progression> moved = op.is(kReshape) ? operand(0) : std::nullopt;
  if (!moved || moved->step == 0) return moved;
  const Shape from = rewriter.type(producer->inputs[0]).shape;
  const int before = from.size() - moved->axis_from_back;
  const int after = axis_after_reshape(from, before, type.shape);
  if (after < 0 || type.shape[after] != from[before]) return std::nullopt;
  moved->axis_from_back = type.rank() - after;
  return moved;
}

/// The elements that the windows cover, if they are a slice.
struct Covered {
  Slice slice;
  /// The transposition that puts each axis of the windows' grid beside the one that it steps along.
  Dims order;
};

std::optional<Covered> covered_by(const Rewriter& rewriter, const Windows& windows,
                                  const Shape& array, const Shape& together, const Vars& indices) {
  const int rank = array.size(), grid_rank = together.size() - rank;
  Slice slice{Dims::filled(rank, 0), Dims::filled(rank, 1), windows.window};
  Dims grid_axes = Dims::filled(rank, -1);
  for (int i = 0; i < windows.axes.size(); ++i) {
    const std::int64_t axis = windows.axes[i], room = array[axis] - windows.window[axis];
    const std::optional<Progression> index = progression_of(rewriter, indices[i]);
    if (!index || index->start < 0 || index->start > room) return std::nullopt;
    slice.start[axis] = index->start;
    if (index->step == 0) continue;
    const int along = grid_rank - index->axis_from_back;
    const std::int64_t steps_left =
        (index->step > 0 ? room - index->start : index->start) / std::abs(index->step);
    if (windows.window[axis] != 1 || contains(grid_axes, along) ||
        together[along] - 1 > steps_left) {
      return std::nullopt;
    }
    grid_axes[axis] = along;
    slice.step[axis] = index->step;
    slice.shape[axis] = together[along];
  }
  if (product(slice.shape) != product(together)) return std::nullopt;
  Dims order;
  for (int axis = 0; axis < rank; ++axis) {
    if (grid_axes[axis] >= 0) order.push_back(grid_axes[axis]);
    order.push_back(grid_rank + axis);
  }
  return Covered{slice, join(drop(Dims::range(0, together.size()), order), order)};
}

Var as_slice(Rewriter& rewriter, Var array, const Covered& covered, const Shape& together) {
  const Var part = rewriter.add(kSlice(covered.slice), {array});
  return rewriter.transpose(rewriter.reshape(part, pick(together, covered.order)),
                            inverse_permutation(covered.order));
}

Var as_pad(Rewriter& rewriter, const Op& scatter, Var array, Var updates, const Covered& covered) {
  const auto& [start, step, shape] = covered.slice;
  const Type type = rewriter.type(array);
  Slice forwards{Dims::filled(type.rank(), 0), Dims::filled(type.rank(), 1), shape};
  Pad pad;
  for (int axis = 0; axis < type.rank(); ++axis) {
    const std::int64_t last = start[axis] + (shape[axis] - 1) * step[axis];
    pad.low.push_back(std::min(start[axis], last));
    pad.high.push_back(type.shape[axis] - 1 - std::max(start[axis], last));
    pad.interior.push_back(std::abs(step[axis]) - 1);
    if (step[axis] > 0) continue;
    forwards.start[axis] = shape[axis] - 1;
    forwards.step[axis] = -1;
  }
  Var values = rewriter.reshape(rewriter.transpose(updates, covered.order), shape);
  if (contains(forwards.step, -1)) values = rewriter.add(kSlice(forwards), {values});
  values = rewriter.add(kPad(pad), {values, rewriter.constant({type.dtype, 0})});
  if (const Primitive* combiner = scatter.primitive()->combiner) {
    values = rewriter.add(*combiner, {array, values});
  }
  const Var is_updated = rewriter.add(kPad(pad), {rewriter.filled({bool_, shape}, Scalar::of(true)),
                                                  rewriter.constant(Scalar::of(false))});
  return rewriter.add(kSelect, {is_updated, values, array});
}

}  // namespace

Program constant_windows_as_views(const Program& program) {
  std::int64_t small_updates = 0;
  return replace_equations(
      program, [&](Rewriter& rewriter, const Op& op, const Vars& inputs) -> std::optional<Vars> {
        if (op.family() != Family::kIndex) return std::nullopt;
        const auto& windows = op.as<Windows>();
        const Vars indices(inputs.end() - windows.axes.size(), inputs.end());
        std::vector<Type> types;
        for (const Var input : inputs) types.push_back(rewriter.type(input));
        const Type together = op.is(kGather) ? op.result_types(types)[0] : types[1];
        if (together.size() == 0 || types[0].rank() == 0) return std::nullopt;
        const auto covered = covered_by(rewriter, windows, types[0].shape, together.shape, indices);
        if (!covered) return std::nullopt;
        if (op.is(kGather)) return Vars{as_slice(rewriter, inputs[0], *covered, together.shape)};
        const bool is_small = together.size() * kSmallUpdate < types[0].size();
        if (is_small && ++small_updates > kMaxSmallUpdates) return std::nullopt;
        return Vars{as_pad(rewriter, op, inputs[0], inputs[1], *covered)};
      });
}

}  // namespace weft::ir::partition
