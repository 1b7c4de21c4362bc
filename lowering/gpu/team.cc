#include "weft/lowering/gpu/team.h"

#include <algorithm>

#include "weft/lowering/codegen/elementwise.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

Value combine(const ir::Primitive& combiner, Value a, Value b) {
  const Value operands[] = {a, b};
  return emit_elementwise(combiner, operands);
}

}  // namespace

Value fold_lanes(const ir::Primitive& combiner, Value vector) {
  Value total = lanes_of(vector, 0, 1);
  for (int lane = 1; lane < vector.lanes; ++lane) {
    total = combine(combiner, total, lanes_of(vector, lane, 1));
  }
  return total;
}

Value Team::member() const { return thread_ / shape_.stride % shape_.size; }

Value Team::number() const {
  return thread_ / (shape_.stride * shape_.size) * shape_.stride + thread_ % shape_.stride;
}

// A butterfly: each exchange doubles the group whose total a thread knows. A reduction does not use
// the prefix, so LLVM drops its code.
Team::Folds Team::fold(const ir::Primitive& combiner, Value own) {
  const int span = shape_.stride * shape_.size;
  Folds folds{own, own};
  for (int mask = shape_.stride; mask < std::min(span, kWarpSize); mask *= 2) {
    const Value other = thread_.builder->shuffle_xor(folds.total, mask);
    folds = {select((thread_ & mask) != 0, combine(combiner, other, folds.prefix), folds.prefix),
             combine(combiner, folds.total, other)};
  }
  return span <= kWarpSize ? folds : fold_warps(combiner, folds);
}

Team::Folds Team::fold_warps(const ir::Primitive& combiner, Folds of_warp) {
  Builder& builder = *thread_.builder;
  const DType dtype = of_warp.total.dtype;
  const int warps = shape_.stride * shape_.size / kWarpSize;
  const Pointer exchange = builder.shared_scratch(8L * threads_);
  builder.store(exchange, thread_, of_warp.total);
  builder.barrier();

  const Value own_warp = thread_ / kWarpSize % warps;
  const Value in_first_warp = thread_ - own_warp * kWarpSize;
  Folds folds{of_warp.prefix, builder.load(exchange, in_first_warp, dtype)};
  for (int warp = 1; warp < warps; ++warp) {
    const Value next = builder.load(exchange, in_first_warp + warp * kWarpSize, dtype);
    folds = {select(own_warp == warp, combine(combiner, folds.total, of_warp.prefix), folds.prefix),
             combine(combiner, folds.total, next)};
  }
  // The next fold must not overwrite what a slow warp is still reading.
  builder.barrier();
  return folds;
}

}  // namespace weft::lowering
