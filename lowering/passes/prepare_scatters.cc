// On a GPU all windows of a scatter are written at once. That is right as it is if no two of them
// touch one element, or if the update is an atomic operation. The other scatters are rewritten.
#include <utility>

#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/fusion/gpu_rules.h"
#include "weft/lowering/passes/passes.h"
#include "weft/lowering/passes/rewrite.h"

namespace weft::lowering {
namespace {

/// Whether an index is 0, 1, 2... along its axis `from_end` places before the last, as those of
/// `vmap` are.
bool counts_along(const Rewriter& rewriter, ir::Var index, int from_end) {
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

bool windows_may_collide(const Rewriter& rewriter, const ir::Windows& windows, const Vars& inputs) {
  const Shape array = rewriter.type(inputs[0]).shape, updates = rewriter.type(inputs[1]).shape;
  const int batch_rank = updates.size() - array.size();
  for (int batch_axis = 0; batch_axis < batch_rank; ++batch_axis) {
    bool is_apart = updates[batch_axis] == 1;
    for (int i = 0; i < windows.axes.size(); ++i) {
      const std::int64_t axis = windows.axes[i];
      is_apart |= windows.window[axis] == 1 && updates[batch_axis] <= array[axis] &&
                  counts_along(rewriter, inputs[2 + i], batch_rank - 1 - batch_axis);
    }
    if (!is_apart) return true;
  }
  return false;
}

/// An atomic maximum finds the last update of each element, which the element then fetches.
ir::Var set_to_last_update(Rewriter& rewriter, const ir::Windows& windows, Vars inputs) {
  const ir::Var array = inputs[0], updates = inputs[1];
  const Shape shape = rewriter.type(array).shape;
  const std::int64_t count = rewriter.type(updates).size();
  const DType dtype = std::in_range<std::int32_t>(count) ? i32 : i64;
  const ir::Var untouched = rewriter.constant(ir::Scalar::of(-1).astype(dtype));
  inputs[0] = rewriter.add(ir::kBroadcast({shape}), {untouched});
  inputs[1] = rewriter.reshape(rewriter.add(ir::kIota({dtype, {count}, 0}), {}),
                               rewriter.type(updates).shape);
  const ir::Var last = rewriter.add(ir::kScatterMax(windows), inputs);
  const ir::Var fetched = rewriter.add(ir::kGather({.axes = {0}, .window = {1}, .clamp = true}),
                                       {rewriter.reshape(updates, {count}), last});
  return rewriter.add(ir::kSelect, {rewriter.add(ir::kEqual, {last, untouched}), array,
                                    rewriter.reshape(fetched, shape)});
}

/// Atomic operations take whole words.
ir::Var update_in_32_bits(Rewriter& rewriter, const ir::Op& op, Vars inputs) {
  const DType dtype = rewriter.type(inputs[0]).dtype;
  for (const int i : {0, 1}) inputs[i] = rewriter.convert(inputs[i], is_float(dtype) ? f32 : i32);
  return rewriter.convert(rewriter.add(op, inputs), dtype);
}

std::optional<Vars> prepare_scatter(Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
  if (op.family() != ir::Family::kIndex || op.is(ir::kGather)) return std::nullopt;
  const auto& windows = op.as<ir::Windows>();
  if (has_atomic_update(op, rewriter.type(inputs[0]).dtype) ||
      !windows_may_collide(rewriter, windows, inputs)) {
    return std::nullopt;
  }
  return Vars{op.is(ir::kScatterSet) ? set_to_last_update(rewriter, windows, inputs)
                                     : update_in_32_bits(rewriter, op, inputs)};
}

}  // namespace

ir::Program prepare_scatters(const ir::Program& program) {
  return rewrite(program, prepare_scatter);
}

}  // namespace weft::lowering
