// The bottom of the interpreter stack, where ops are computed. Internal.
#pragma once

#include <cstdint>
#include <span>

#include "weft/core/bind.h"

namespace weft::detail {

/// An op with no more steps of work than this runs on the reference evaluator, because a compile
/// would cost as much as hundreds of such runs.
inline constexpr std::int64_t kMaxEvaluatedWork = 8192;

/// Lists this short stay on the stack, because allocations are most of what a small op costs.
inline constexpr unsigned kFewOperands = 4;

/// Whether the op is a copy with strides, which the host does at any size without a compiler. A
/// loop over batches or rows copies at a new offset each time.
bool only_copies(const ir::Op& op);

/// Pads and shifts by no more than this are a stencil's. They are few and come again and again, so
/// each gets a kernel of its own, which is faster than one that serves all offsets.
inline constexpr std::int64_t kMaxStencilReach = 2;

Arrays compute(const ir::Op& op, std::span<const Array> operands);

}  // namespace weft::detail
