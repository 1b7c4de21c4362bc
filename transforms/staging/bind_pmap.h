// What `pmap` and `shard_map` share: tracing a function on one row, and binding the op. Internal.
#pragma once

#include <functional>
#include <span>

#include "weft/core/bind.h"
#include "weft/ir/primitives.h"
#include "weft/transforms/batching/axes_spec.h"

namespace weft::detail {

struct MappedFunction {
  FlatFunction f;
  LeafAxes in_axes;
  /// It is called once `f` has run.
  std::function<LeafAxes()> out_axes;
  /// The op's devices, if they depend on how many each row takes.
  std::function<std::vector<std::string>(std::int64_t ranks_per_row)> devices = {};
};

/// Fills in which operands and results are mapped, and moves their axes to the front around the op.
/// With WEFT_DISABLE_JIT it may step through the ranks instead (step_through.h).
Arrays bind_pmap(ir::Pmap params, const MappedFunction& mapped, std::span<const Array> leaves);

}  // namespace weft::detail
