#include "weft/lowering/passes/prepare_scatters.h"

#include <utility>

#include "weft/ir/passes/in_place.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/passes/collisions.h"
#include "weft/lowering/target.h"

namespace weft::lowering {
namespace {

/// An atomic maximum finds the last update of each element, which the element then fetches.
ir::Var set_to_last_update(ir::Rewriter& rewriter, const ir::Windows& windows, ir::Vars inputs) {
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
ir::Var update_in_32_bits(ir::Rewriter& rewriter, const ir::Op& op, ir::Vars inputs) {
  const DType dtype = rewriter.type(inputs[0]).dtype;
  for (const int i : {0, 1}) inputs[i] = rewriter.convert(inputs[i], is_float(dtype) ? f32 : i32);
  return rewriter.convert(rewriter.add(op, inputs), dtype);
}

std::optional<ir::Vars> prepare_scatter(ir::Rewriter& rewriter, const ir::Op& op,
                                        const ir::Vars& inputs) {
  if (!ir::is_scatter(op)) return std::nullopt;
  const auto& windows = op.as<ir::Windows>();
  if (has_atomic_update(op, rewriter.type(inputs[0]).dtype) ||
      most_collisions(rewriter, windows, inputs) == 1) {
    return std::nullopt;
  }
  return ir::Vars{op.is(ir::kScatterSet) ? set_to_last_update(rewriter, windows, inputs)
                                         : update_in_32_bits(rewriter, op, inputs)};
}

}  // namespace

ir::Program prepare_scatters(const ir::Program& program) {
  return ir::replace_equations(program, prepare_scatter);
}

}  // namespace weft::lowering
