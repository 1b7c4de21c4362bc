#include "weft/lowering/passes/collisions.h"

#include <utility>

#include "weft/base/lists.h"

namespace weft::lowering {
namespace {

/// Whether an index is 0, 1, 2... along its axis `from_end` places before the last, as those of
/// `vmap` are.
bool counts_along(const ir::Rewriter& rewriter, ir::Var index, int from_end) {
  const auto [dtype, shape] = rewriter.type(index);
  const int axis = shape.size() - 1 - from_end;
  const ir::Equation* producer = rewriter.producer(index);
  if (!producer || axis < 0 || shape[axis] == 1 || itemsize(dtype) < 4) return false;
  const ir::Op& op = producer->op;
  if (op.is(ir::kIota)) return op.as<ir::Iota>().axis == axis;
  if (op.is(ir::kBroadcast)) return counts_along(rewriter, producer->inputs[0], from_end);
  if (!op.is(ir::kReshape) || ir::product(shape) != shape[axis]) return false;
  const Shape before = rewriter.type(producer->inputs[0]).shape;
  const int axis_before = ir::position(before, shape[axis]);
  return axis_before >= 0 &&
         counts_along(rewriter, producer->inputs[0], before.size() - 1 - axis_before);
}

}  // namespace

std::int64_t most_collisions(const ir::Rewriter& rewriter, const ir::Windows& windows,
                             const ir::Vars& inputs) {
  const Shape array = rewriter.type(inputs[0]).shape, updates = rewriter.type(inputs[1]).shape;
  const int batch_rank = updates.size() - array.size();
  std::int64_t most = 1;
  for (int batch_axis = 0; batch_axis < batch_rank; ++batch_axis) {
    bool is_apart = false;
    for (int i = 0; i < windows.axes.size(); ++i) {
      const std::int64_t axis = windows.axes[i];
      is_apart |= windows.window[axis] == 1 && updates[batch_axis] <= array[axis] &&
                  counts_along(rewriter, inputs[2 + i], batch_rank - 1 - batch_axis);
    }
    if (!is_apart) most *= updates[batch_axis];
  }
  return most;
}

Cells::Cells(const ir::Rewriter& rewriter, const ir::Windows& windows, const ir::Vars& inputs)
    : windows_(windows),
      indices_(detail::from(inputs, 2)),
      extents_(rewriter.type(inputs[0]).shape) {
  for (int axis = 0; axis < extents_.size(); ++axis) {
    if (ir::contains(windows.axes, axis)) continue;
    width_ *= extents_[axis];
    extents_[axis] = windows_.window[axis] = 1;
  }
  count_ = rewriter.type(inputs[1]).size() / width_;
}

// Fusion turns a gather from an iota into arithmetic, so the places are never stored.
ir::Var Cells::places(ir::Rewriter& rewriter) const {
  const std::int64_t size = ir::product(extents_);
  const DType dtype = std::in_range<std::int32_t>(size + 1) ? i32 : i64;
  const ir::Var from_one =
      rewriter.add(ir::kAdd, {rewriter.add(ir::kIota({dtype, {size}, 0}), {}),
                              rewriter.filled({dtype, {}}, ir::Scalar::of(1))});
  const ir::Vars operands =
      detail::joined(ir::Vars{rewriter.reshape(from_one, extents_)}, indices_);
  return rewriter.reshape(rewriter.add(ir::kGather(windows_), operands), {count_});
}

ir::Var Cells::most_in_one_place(ir::Rewriter& rewriter) const {
  // Where places are many, several share a counter. That can only make the count too high.
  constexpr std::int64_t kCellsPerCounter = 8;
  const auto number = [&](DType dtype, std::int64_t value) {
    return rewriter.constant(ir::Scalar::of(value).astype(dtype));
  };
  ir::Var counter = places(rewriter);
  std::int64_t counters = place_count() + 1;
  if (counters > count_) {
    counters = count_ / kCellsPerCounter | 1;
    counter = rewriter.add(ir::kRem, {counter, number(rewriter.type(counter).dtype, counters)});
  }
  const DType dtype = std::in_range<std::int32_t>(count_) ? i32 : i64;
  const ir::Var counts =
      rewriter.add(ir::kScatterAdd({.axes = {0}, .window = {1}, .clamp = true}),
                   {rewriter.filled({dtype, {counters}}, {}),
                    rewriter.filled({dtype, {count_, 1}}, ir::Scalar::of(1)), counter});
  return rewriter.add(ir::kReduceMax({{0}}), {counts});
}

ir::Var Cells::first_in_same_place(ir::Rewriter& rewriter) const {
  const ir::Windows single{.axes = {0}, .window = {1}, .clamp = true};
  const auto take = [&](ir::Var from, ir::Var at) {
    return rewriter.reshape(rewriter.add(ir::kGather(single), {from, at}), {count_});
  };
  const ir::Var unsorted = places(rewriter), order = rewriter.add(ir::kArgsort({}), {unsorted});
  const ir::Var sorted = take(unsorted, order), zero = rewriter.constant(ir::Scalar::of(0));
  const ir::Var previous = rewriter.add(ir::kPad({{1}, {0}, {0}}),
                                        {rewriter.slice_axis(sorted, 0, 0, count_ - 1),
                                         rewriter.constant({rewriter.type(sorted).dtype, 0})});
  const ir::Var starts =
      rewriter.add(ir::kSelect, {rewriter.add(ir::kNotEqual, {sorted, previous}),
                                 rewriter.add(ir::kIota({i32, {count_}, 0}), {}), zero});
  const ir::Var firsts = take(order, rewriter.add(ir::kCumMax({0}), {starts}));
  // This undoes the sort. A GPU has no need to prepare a maximum, as it would a plain store.
  return rewriter.add(ir::kScatterMax(single), {rewriter.filled({i32, {count_}}, {}),
                                                rewriter.reshape(firsts, {count_, 1}), order});
}

}  // namespace weft::lowering
